import type { Metadata } from 'next';
import type { ReactNode } from 'react';
import './page.css';
import './cards.css';

export const metadata: Metadata = { title: 'Genkit chat' };

export default function Layout({ children }: { children: ReactNode }) {
  return (
    <html lang="en">
      <body>{children}</body>
    </html>
  );
}
