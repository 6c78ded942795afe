/** The portal's one page, which Vite writes into dist/ as it does the dashboard's. */
export const html: string;
export const policy: string;
