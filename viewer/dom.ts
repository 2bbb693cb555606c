type Child = Node | string | false | undefined;

/** An element. Strings become text, never markup. */
export function make<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<Omit<HTMLElementTagNameMap[Tag], "style">> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child): child is Node | string => Boolean(child)));
  return element;
}

export function button(label: string, onclick: () => void, className = ""): HTMLButtonElement {
  return make("button", { type: "button", onclick, className }, label);
}

/** Buttons of which one is pressed. `show` marks that one. */
export function choice<Value extends string>(
  name: string,
  labels: Record<Value, string>,
  choose: (value: Value) => void,
) {
  const buttons = (Object.keys(labels) as Value[]).map((value) => ({
    value,
    element: button(labels[value], () => choose(value)),
  }));
  return {
    element: make(
      "div",
      { className: "choice", role: "group", ariaLabel: name },
      ...buttons.map(({ element }) => element),
    ),
    show(chosen: Value | undefined, isAllowed = (_value: Value) => true) {
      for (const { value, element } of buttons) {
        Object.assign(element, { ariaPressed: `${value === chosen}`, disabled: !isAllowed(value) });
      }
    },
  };
}

export function section(title: string, ...children: Child[]): HTMLElement {
  return make("section", {}, make("h2", {}, title), ...children);
}

export function terms(list: Record<string, string>): HTMLElement[] {
  return Object.entries(list).flatMap(([term, text]) => [make("dt", {}, term), make("dd", {}, text)]);
}

export function banner(...children: Child[]): HTMLElement {
  return make(
    "header",
    {},
    make("h1", {}, "destreak"),
    ...children,
    make("p", { className: "caution" }, "For research, not diagnosis"),
  );
}

/** Shows whatever goes wrong in `work` in place of the page. */
export async function orSayWhy(work: () => Promise<void>): Promise<void> {
  try {
    await work();
  } catch (error) {
    document.body.replaceChildren(
      banner(),
      make("p", { className: "alone error", role: "alert" }, (error as Error).message),
    );
  }
}
