import { type Components, Streamdown } from 'streamdown';

/** Plain elements, which our own style sheet dresses. Streamdown's are made for Tailwind. */
const PLAIN = ['strong', 'code', 'pre', 'thead', 'tbody', 'tr', 'th', 'td'] as const;

const components: Components = {
  ...Object.fromEntries(PLAIN.map((tag) => [tag, tag])),
  table: ({ children }) => (
    <div className="wide">
      <table>{children}</table>
    </div>
  ),
  a: ({ href = '', children }) =>
    /^(https?|mailto):$/.test(URL.parse(href, 'https://example.com')?.protocol ?? '') ? (
      <a href={href} target="_blank" rel="noreferrer">
        {children}
      </a>
    ) : (
      <>
        {children} ({href})
      </>
    ),
  // An image would make the browser fetch any address that a model writes.
  img: ({ alt, src }) => `${alt} (${src})`,
};

/** Without `rehype-raw`, which is among the default plugins, HTML in the text stays text. */
const NO_PLUGINS: [] = [];

export function Markdown({ text }: { text: string }) {
  return (
    <Streamdown
      className="markdown"
      components={components}
      rehypePlugins={NO_PLUGINS}
      // Mending half-written Markdown would cut or change a text that only looks like it, such as `i<n`.
      parseIncompleteMarkdown={false}
      controls={false}
    >
      {text}
    </Streamdown>
  );
}
