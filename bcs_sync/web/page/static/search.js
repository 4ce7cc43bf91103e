// What has a name, had an IP, ran on a node or used an image, in any cluster.

import { keyOf, narrow } from "./address.js";
import { h, submitted } from "./dom.js";
import { gapNotices, searchLinks } from "./object.js";
import * as parts from "./parts.js";
import { card, clusterLink, moment, table } from "./parts.js";
import { ask } from "./server.js";
import { t } from "./words.js";

/** @param {Record<string, string>} query @returns {parts.View} */
export function searchView({ q = "", at = "" }) {
  const title = q ? t("Search for {q}", { q }) : t("Search");
  const when = h("form.filter", { onsubmit: (event) => narrow(submitted(event)) }, [
    h("input", {
      name: "at",
      value: at,
      "aria-label": t("At a time"),
      placeholder: t("At a time, such as 8h or 2026-03-01T22:15Z"),
    }),
  ]);
  return {
    title,
    content: [
      parts.trail(),
      h("div.headline", {}, h("div.words", {}, parts.heading(title)), when),
      q ? parts.whenKnown(ask("search", { q, at }), results) : parts.empty(t("Search for a name, IP, node or image")),
    ],
  };
}

/** @param {SearchResults} results */
function results({ clusters, matches, gaps, warnings }) {
  const titles = {
    name: t("With this name"),
    ip: t("With this IP"),
    node: t("On this node"),
    image: t("With this image"),
  };
  const found = (/** @type {SearchResults["matches"][number]} */ { by, spans, more }) =>
    card(`by-${by}`, titles[by], [
      table(spans, (each) => `${each.cluster} ${keyOf(each)} ${each.from}`, [
        [
          t("Object"),
          (each) => [parts.objectLink(each.cluster, keyOf(each)), h("p.key.muted", {}, each.images.join(" "))],
          "lead",
        ],
        [t("Cluster"), (each) => clusterLink(each.cluster)],
        ["IP", (each) => searchLinks(each.ips)],
        [t("Node"), (each) => each.node && searchLinks([each.node])],

        [t("From"), (each) => each.from && moment(each.from)],
        [t("Until"), (each) => (each.until ? moment(each.until) : t("now"))],
      ]),
      more && h("p.footer", {}, parts.sentence(t("There are more. `bcs-sync history` lists all."))),
    ], h("span.muted", {}, spans.length, more && "+"));
  return [
    parts.notices("warn", warnings),
    gapNotices(gaps),
    clusters.length > 0 && card("clusters", t("Clusters"), h("p.chips", {}, clusters.map(clusterLink))),
    matches.map(found),
    !clusters.length && !matches.length &&
    parts.empty(t("Nothing is found. A name may be partial; an IP, a node or an image's name must be whole.")),
  ];
}
