/** What every output says of itself. */
export const describe = (action: string) => `destreak ${action}, not for diagnosis`;

/** The inverse of `describe`; undefined for any other text, which may identify a patient and is discarded. */
export const parseAction = (description = "") => description.match(/^destreak ([\w -]+), not for diagnosis/)?.[1];
