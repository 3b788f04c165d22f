/** Sample data. */
export const PER_DOLLAR: Record<string, number> = { USD: 1, EUR: 0.92, GBP: 0.79, JPY: 151.4, CHF: 0.88 };
