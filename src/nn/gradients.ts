import { addGradients } from "./rearrange.ts";
import { broadcastTo, inOrder, type Operation, scalar, type Tensor } from "./tensor.ts";

/** By operation type, replacements for `backward`. One that returns undefined leaves the operation's own in effect. */
export type GradientRules = Record<
  string,
  ((operation: Operation, gradient: Tensor, output: Tensor) => Tensor[] | undefined) | undefined
>;

/** The gradient of a scalar with respect to each of `variables`, by reverse-mode differentiation. */
export function gradients(loss: Tensor, variables: readonly Tensor[], rules: GradientRules = {}): Tensor[] {
  if (loss.shape.length > 0) throw new Error(`a loss must be a scalar, not [${loss.shape}]`);
  const order = inOrder([loss]);
  const varies = new Set(variables);
  for (const tensor of order) {
    if (tensor.operation?.inputs.some((operand) => varies.has(operand))) varies.add(tensor);
  }

  const terms = new Map<Tensor, Tensor[]>([[loss, [scalar(1)]]]);
  const gradientOf = (tensor: Tensor) => addGradients(terms.get(tensor) ?? [broadcastTo(scalar(0), tensor.shape)]);
  for (const tensor of order.reverse()) {
    const { operation } = tensor;
    if (!operation || !varies.has(tensor)) continue;
    if (!operation.backward) throw new Error(`${operation.type} has no gradient`);
    const gradient = gradientOf(tensor);
    const operandGradients =
      rules[operation.type]?.(operation, gradient, tensor) ?? operation.backward(gradient, tensor);
    operandGradients.forEach((term, i) => {
      const operand = operation.inputs[i];
      terms.set(operand, [...(terms.get(operand) ?? []), term]);
    });
  }
  return variables.map(gradientOf);
}
