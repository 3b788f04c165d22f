name: CI

on:
  push:
    branches: [main]
  pull_request:
  # A new Genkit comes out whether or not we push.
  schedule:
    - cron: "0 5 * * 1"

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        node: [20, 22]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: ${{ matrix.node }}
          cache: npm
      - run: bash .ci/run

  # The library leans on some of Genkit's internals. Each of these tests names one.
  newest-genkit:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
          cache: npm
      - run: npm ci --ignore-scripts
      - run: npm install --no-save --ignore-scripts genkit@latest @genkit-ai/{middleware,express,google-genai,anthropic,compat-oai}@latest
      - run: npx vitest run --project ai6 --reporter verbose genkit-internals chat/providers
