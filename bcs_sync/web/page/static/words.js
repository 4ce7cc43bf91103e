// The reader's language. English is written in place, and the type checker sees that zh.js has each sentence.

import { NAMES, PHRASES, SENTENCES } from "./zh.js";

/** @typedef {keyof typeof SENTENCES} Sentence */

/** @type {Record<string, string>} */
const chosen = {};

/** A choice that lasts, where the browser lets pages store one. @param {string} name @param {string} [value] */
export function preference(name, value) {
  if (value !== undefined) chosen[name] = value;
  try {
    if (value !== undefined) localStorage.setItem(`bcs-sync.${name}`, value);
    return chosen[name] ??= localStorage.getItem(`bcs-sync.${name}`) ?? "";
  } catch {
    return chosen[name] ?? "";
  }
}

export function language() {
  const wanted = preference("language") || navigator.languages.find((each) => /^(en|zh)\b/i.test(each));
  return wanted?.toLowerCase().startsWith("zh") ? "zh-CN" : "en";
}

/** `{n}` stands for a value, and `{n|cluster|clusters}` for the word that goes with it.
 * @param {Sentence} english @param {Record<string, string | number>} values */
export function t(english, values = {}) {
  const text = language() === "en" ? english : SENTENCES[english];
  return text.replace(/\{(\w+)(?:\|([^|]*)\|([^}]*))?\}/g, (_, name, one, many) => {
    const value = values[name];
    if (many !== undefined) return value === 1 ? one : many;
    return typeof value === "number" ? count(value) : value;
  });
}

/** One of the server's fixed words, such as a state or a cause. One that is new stays English. @param {string} word */
export const named = (word) => (language() !== "en" && Object.hasOwn(NAMES, word) ? NAMES[word] : word);

const LONGEST_RETOLD = 1000; // matching takes longer the longer the text is
const PATTERNS = Object.entries(PHRASES).map(([english, chinese]) => {
  const source = english.replace(/[$()*+.?[\\\]^|]/g, "\\$&")
    .replace(/\{(\w+)\}/g, (_, name) => `(?<${name}>${name === "n" || name === "m" ? "[\\d,]+" : ".+?"})`);
  return { pattern: new RegExp(`^${source}$`), chinese };
});

/** One of the server's sentences in the reader's language, as far as zh.js has it. @param {string} text @returns {string} */
export function retold(text) {
  if (language() === "en" || text.length > LONGEST_RETOLD) return text;
  const [, place, rest] = text.match(/^([\w.-]+-[\w.-]+(?: \w+)?: )(.+)/) ?? [];
  if (place) return place + retold(rest);
  const [, n, unit] = text.match(/^(\d+) (s|min|h|d)$/) ?? [];
  if (unit) return t(/** @type {Sentence} */ (`{n} ${unit}`), { n });
  for (const { pattern, chinese } of PATTERNS) {
    const found = pattern.exec(text);
    if (!found) continue;
    return chinese.replace(/\{(\w+)\}/g, (_, name) => {
      const value = found.groups?.[name] ?? "";
      return name === "command" ? value : retold(value);
    });
  }
  return named(text);
}

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

const NUMBERS = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

/** @param {number} number */
export const count = (number) => NUMBERS.format(number);

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds >= 2 * 86400) return t("{n} d", { n: Math.floor(seconds / 86400) });
  if (seconds >= 2 * 3600) return t("{n} h", { n: Math.floor(seconds / 3600) });
  if (seconds >= 120) return t("{n} min", { n: Math.floor(seconds / 60) });
  return t("{n} s", { n: seconds < 10 ? seconds : Math.floor(seconds) });
}

/** @param {number | null} seconds */
export const ago = (seconds) =>
  seconds === null ? t("never") : t("{time} ago", { time: duration(Math.floor(seconds)) });

/** In the browser's time zone, as 2026-03-01 22:15:00. @param {string | number} time */
export function clock(time) {
  const date = new Date(time);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19).replace("T", " ");
}
