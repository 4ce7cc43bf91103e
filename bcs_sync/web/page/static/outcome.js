// What came of an action or a reconciliation.

import { h } from "./dom.js";
import { badge, nameList, objectLink, sentence, sum } from "./parts.js";
import { count, named, plural, t } from "./words.js";

/** @import { Child } from "./dom.js" */
/** @import { Tone } from "./parts.js" */

export const CHANGES = /** @type {const} */ (["create", "update", "delete"]);
const DONE = { create: "created", update: "updated", delete: "deleted" };

/** @param {Outcome} outcome */
const heldIn = (outcome) => sum(Object.values(outcome.held ?? {}));

/** Good only if nothing is left to worry about. @param {Outcome} outcome @returns {Tone} */
export function toneOf(outcome) {
  if (outcome.error || outcome.skipped) return "bad";
  const { waiting, unreadable, warnings, dry_run: isDryRun } = outcome;
  return waiting || heldIn(outcome) || unreadable || warnings?.length || isDryRun ? "warn" : "good";
}

/** @param {Change} change @param {number} [n] @param {string} word */
export const changeBadge = (change, n, word = change) =>
  h(`span.badge.${change}`, {}, named(word), n !== undefined && ` ${count(n)}`);

/** @param {Outcome} outcome @param {number} unfolded how many names are shown without a click */
export function describe(outcome, unfolded = Infinity) {
  const { cluster, error, skipped, summary = "", warnings = [], waiting, unwritten = [] } = outcome;
  const trouble = error || skipped;
  const label = waiting ? badge(toneOf(outcome), t("Waiting")) : trouble && badge("bad", t("Not done"));
  const isPlan = outcome.create !== undefined;
  return [
    (label || !isPlan) && h("p", {}, label, " ", sentence(trouble || summary)),
    isPlan && repairs(outcome, unfolded),
    folded(unwritten.map((key) => [h("span.verb", {}, t("waits")), " ", objectLink(cluster, key)]), waiting, unfolded),
    warnings.map((warning) => h("p.warn", {}, sentence(warning))),
  ];
}

/** @param {Child[]} names @param {number | undefined} total @param {number} unfolded */
const folded = (names, total, unfolded) =>
  names.length > unfolded
    ? h("details", {}, h("summary", {}, t("Names")), nameList(names, total))
    : names.length > 0 && nameList(names, total);

/** @param {Outcome} outcome @param {number} unfolded */
function repairs(outcome, unfolded) {
  const { cluster, repaired, unreadable, waiting, dry_run: isDryRun } = outcome;
  const counts = outcome.written ?? outcome; // only an operator's request waits for its writes
  const wordOf = (/** @type {Change} */ change) => (outcome.written ? DONE[change] : change);
  const total = sum(CHANGES.map((change) => counts[change] ?? 0)), held = heldIn(outcome);
  const names = CHANGES.flatMap((change) =>
    (repaired?.[change] ?? []).map((
      key,
    ) => [h(`span.verb.${change}`, {}, named(wordOf(change))), " ", objectLink(cluster, key)])
  );
  const isClean = !held && !unreadable && !outcome.error;
  return [
    h("p.badges", {}, [
      CHANGES.map((change) => Boolean(counts[change]) && changeBadge(change, counts[change], wordOf(change))),
      !total && !waiting && (isClean ? badge("good", named("in sync")) : badge("plain", t("nothing repaired"))),
      held > 0 && badge("warn", plural("{n} deletion held", "{n} deletions held", { n: held })),
      !!unreadable && badge("warn", t("{n} unreadable", { n: unreadable })),
      isDryRun && badge("plain", t("a dry run: nothing is written")),
    ]),
    Object.entries(outcome.held_because ?? {}).map(([kind, cause]) =>
      h("p.muted", {}, t("{kind} is held:", { kind }), " ", sentence(cause))
    ),
    folded(names, total, unfolded),
  ];
}
