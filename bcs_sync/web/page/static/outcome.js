// What came of an action or a reconciliation.

import { h } from "./dom.js";
import { badge, nameList, objectLink, sentence, sum } from "./parts.js";
import { count, named, plural, t } from "./words.js";

/** @import { Tone } from "./parts.js" */

export const CHANGES = /** @type {const} */ (["create", "update", "delete"]);

/** @param {Outcome} outcome */
const heldIn = (outcome) => sum(Object.values(outcome.held ?? {}));

/** Good only if nothing is left to worry about. @param {Outcome} outcome @returns {Tone} */
export function toneOf(outcome) {
  if (outcome.error || outcome.skipped) return "bad";
  return heldIn(outcome) || outcome.unreadable || outcome.warnings?.length || outcome.dry_run ? "warn" : "good";
}

/** @param {Change} change @param {number} [n] */
export const changeBadge = (change, n) =>
  h(`span.badge.${change}`, {}, named(change), n !== undefined && ` ${count(n)}`);

/** @param {Outcome} outcome @param {number} unfolded how many names are shown without a click */
export function describe(outcome, unfolded = Infinity) {
  const { error, skipped, summary = "", warnings = [], queued } = outcome;
  const trouble = error || skipped;
  const plain = queued === undefined ? sentence(summary) : t("{n} queued", { n: queued });
  return [
    trouble && h("p", {}, badge("bad", t("Not done")), " ", sentence(trouble)),
    outcome.create === undefined ? !trouble && h("p", {}, plain) : repairs(outcome, unfolded),
    warnings.map((warning) => h("p.warn", {}, sentence(warning))),
  ];
}

/** @param {Outcome} outcome @param {number} unfolded */
function repairs(outcome, unfolded) {
  const { cluster, repaired, unreadable, dry_run: isDryRun } = outcome;
  const total = sum(CHANGES.map((change) => outcome[change] ?? 0)), held = heldIn(outcome);
  const names = CHANGES.flatMap((change) =>
    (repaired?.[change] ?? []).map((
      key,
    ) => [h(`span.verb.${change}`, {}, named(change)), " ", objectLink(cluster, key)])
  );
  const isClean = !held && !unreadable && !outcome.error;
  return [
    h("p.badges", {}, [
      CHANGES.map((change) => Boolean(outcome[change]) && changeBadge(change, outcome[change])),
      !total && (isClean ? badge("good", named("in sync")) : badge("plain", t("nothing repaired"))),
      held > 0 && badge("warn", plural("{n} deletion held", "{n} deletions held", { n: held })),
      !!unreadable && badge("warn", t("{n} unreadable", { n: unreadable })),
      isDryRun && badge("plain", t("a dry run: nothing is written")),
    ]),
    names.length > unfolded
      ? h("details", {}, h("summary", {}, t("Names")), nameList(names, total))
      : names.length > 0 && nameList(names, total),
  ];
}
