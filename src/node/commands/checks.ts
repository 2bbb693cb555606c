import { UsageError } from "../../volume/errors.ts";

export function checkChoice(what: string, value: string, choices: readonly string[]): void {
  if (!choices.includes(value)) {
    throw new UsageError(`there is no ${what} "${value}"; choose from ${choices.join(", ")}`);
  }
}

export function checkSeed(seed: number): void {
  if (!Number.isSafeInteger(seed) || seed < 0) {
    throw new UsageError(`the seed must be a whole number from 0, not ${seed}`);
  }
}
