import type { Viewport } from 'next';
import type { ReactNode } from 'react';
import { Sidebar } from '@/components/sidebar';
import './styles/base.css';
import './styles/sidebar.css';
import './styles/chat.css';
import './styles/message.css';
import './styles/cards.css';

export const viewport: Viewport = { colorScheme: 'light dark', interactiveWidget: 'resizes-content' };

export default function Layout({ children }: { children: ReactNode }) {
  return (
    <html lang="en">
      <body>
        <Sidebar />
        {children}
      </body>
    </html>
  );
}
