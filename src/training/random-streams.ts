/** The first key of each `Random` in a run, which keeps their sequences independent. */
export const STREAMS = { cases: 1, examples: 2, validation: 3 };
