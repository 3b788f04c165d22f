import type { NextConfig } from 'next';

const config: NextConfig = {
  serverExternalPackages: ['genkit', '@genkit-ai/google-genai', '@genkit-ai/middleware', '@electric-sql/pglite'],
  devIndicators: false,
  agentRules: false,
  experimental: { agentUpgrade: false },
};

export default config;
