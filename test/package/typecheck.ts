import { fileURLToPath } from 'node:url';
import ts from 'typescript';

export const root = fileURLToPath(new URL('../..', import.meta.url));

/** Each major of the SDK, as the installs that `ai` and `@ai-sdk/react` stand for. */
export const SDKS = {
  'ai 6': {},
  'ai 7': { ai: ['./node_modules/ai7'], '@ai-sdk/react': ['./node_modules/ai7-react'] },
};

/** Compiles files against the built package, and gives the errors. */
export function typecheck(files, paths) {
  const { options } = ts.convertCompilerOptionsFromJson(
    {
      strict: true,
      noEmit: true,
      skipLibCheck: true,
      target: 'ES2022',
      lib: ['ES2023', 'DOM'],
      module: 'ESNext',
      moduleResolution: 'Bundler',
      jsx: 'react-jsx',
      types: ['node'],
      baseUrl: '.',
      paths,
    },
    root,
  );
  const host = { getCanonicalFileName: (name) => name, getCurrentDirectory: () => root, getNewLine: () => '\n' };
  return ts.formatDiagnostics(ts.getPreEmitDiagnostics(ts.createProgram(files, options)), host);
}
