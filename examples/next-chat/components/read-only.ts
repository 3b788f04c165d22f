import { createContext } from 'react';

/** True for a visitor with whom the chat is shared. */
export const IsReadOnly = createContext(false);
