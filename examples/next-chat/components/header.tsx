import { type AgentName, catalog } from '@/catalog';

export function Header({ agent, isScripted }: { agent: AgentName; isScripted: boolean }) {
  return (
    <header>
      <div className="bar">
        <h1>Genkit chat</h1>
        <nav aria-label="Agent">
          {Object.entries(catalog).map(([name, { title }]) => (
            <a key={name} href={`/${name}`} aria-current={name === agent && 'page'}>
              {title}
            </a>
          ))}
        </nav>
        <a className="button" href={`/${agent}`}>
          New chat
        </a>
      </div>
      {isScripted && (
        <p className="notice">
          This is a scripted model with sample data. Set <code>GEMINI_API_KEY</code> to chat with Gemini.
        </p>
      )}
    </header>
  );
}
