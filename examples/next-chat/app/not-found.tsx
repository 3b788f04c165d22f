export default function NotFound() {
  return (
    <main className="welcome">
      <title>Genkit chat</title>
      <h1>There is no chat here</h1>
      <p className="muted">The address may be mistyped, or the chat may belong to another browser.</p>
      <a className="button primary" href="/">
        Start a new chat
      </a>
    </main>
  );
}
