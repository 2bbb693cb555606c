/** Input that cannot be used. The message is one line: the cause and, where there is one, the way out. */
export class InputError extends Error {
  override name = "InputError";
}

/** A wrong call, as opposed to a wrong file. */
export class UsageError extends Error {
  override name = "UsageError";
}

/** Runs `work`, and puts the name of the file, if there is one, in front of whatever goes wrong. */
export async function naming<T>(file: string, work: () => T | Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof Error) || error.name === "AbortError" || error.name === "UsageError") throw error;
    if (!file || error.message.startsWith(`${file}: `)) throw error;
    throw new InputError(`${file}: ${error.message}`, { cause: error });
  }
}
