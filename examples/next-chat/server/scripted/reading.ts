// What the script can read out of a question. Where it cannot, it gives a sentence that says so.
import { PER_DOLLAR } from '../rates';

const MAX_CITIES = 4;

export function citiesIn(question: string): string[] | string {
  const list = /\b(?:in|for) ([^?!]+)/i.exec(question)?.[1] ?? '';
  const cities = list
    .split(/,|&|\band\b/i)
    .map((city) => city.replace(/\.\s*$/, '').trim())
    .filter(Boolean);
  if (cities.length === 0) {
    return 'I could not find a city in that. Try *weather in Lisbon*.';
  }
  return cities.length > MAX_CITIES ? `I can look up ${MAX_CITIES} cities at a time.` : cities;
}

export function currenciesIn(question: string): { from: string; to: string } | string {
  const words = question.toUpperCase().match(/\b[A-Z]{3}\b/g) ?? [];
  const [from, to, third] = words.filter((word) => word in PER_DOLLAR);
  if (from && to && !third) {
    return { from, to };
  }
  return `I could not read two currencies in that. I know ${Object.keys(PER_DOLLAR).join(', ')}.`;
}

export function transferIn(question: string): { to: string; dollars: number } | string {
  const [, amount = '', to = ''] = /\b(?:send|pay|transfer) (.{1,40}?) to (?:my )?([^?!]{1,60})/i.exec(question) ?? [];
  const payee = to.replace(/\.\s*$/, '').trim();
  if (!payee) {
    return 'I could not read an amount and a payee in that. Try *send $250 to Savings*.';
  }
  const [, digits] =
    /^\$?(\d{1,3}(?:,\d{3})+(?:\.\d\d?)?|\d+(?:\.\d\d?)?|\.\d\d?)(?: dollars?| usd)?$/i.exec(amount.trim()) ?? [];
  const dollars = Number(digits?.replaceAll(',', ''));
  if (dollars > 0 && dollars <= 1e6) {
    return { to: payee, dollars };
  }
  return 'I could not read that as an amount. I can send from $0.01 to $1,000,000, in dollars only.';
}

export function reminderIn(question: string): { about: string; seconds: number } | string {
  const [, count = '', unit] = /\bin (\d{1,4}|ten) (second|minute)/i.exec(question) ?? [];
  const seconds = (Number.isNaN(Number(count)) ? 10 : Number(count)) * (unit?.toLowerCase() === 'minute' ? 60 : 1);
  const about = /\b(?:to|about) (.+?)(?: in \w+ (?:second|minute)s?)?[.!]?$/i.exec(question)?.[1] ?? 'time is up';
  return seconds >= 1 && seconds <= 3600
    ? { about, seconds }
    : 'I can remind you within the hour. Try *remind me in ten seconds to stretch*.';
}
