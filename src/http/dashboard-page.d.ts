/** The dashboard's one page, with its script and styles inside. Vite writes this module into dist/. */
export const html: string;
/** Its Content-Security-Policy, which lets nothing run but that script. */
export const policy: string;
