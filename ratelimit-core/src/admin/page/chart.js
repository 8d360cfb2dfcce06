// One rule's last hour, as a bar for each minute.

const MINUTES = 60;
/** From the bottom of a bar up. "degraded" is not among them, since it counts the same requests again. */
const STACKED = ["refused", "shadow", "admitted"];
const SERIES = { admitted: "admitted", refused: "refused", shadow: "would be refused", degraded: "decided without the store" };

const total = (minutes, series) => minutes.reduce((sum, minute) => sum + minute[series], 0);
const requestsIn = (minute) => STACKED.reduce((sum, series) => sum + minute[series], 0);

/** Each series that has something to tell, with its sum. */
function totals(minutes) {
  const sums = Object.keys(SERIES).map((series) => [series, total(minutes, series)]);
  return sums.filter(([series, sum]) => sum > 0 || series === "admitted" || series === "refused");
}

const totalsInWords = (minutes) => totals(minutes).map(([series, sum]) => `${number(sum)} ${SERIES[series]}`).join(", ");

function chart(minutes, now) {
  if (minutes.length === 0) return html("p", { class: "quiet" }, "No requests in the last hour.");
  const busiest = minutes.reduce((most, minute) => (requestsIn(minute) > requestsIn(most) ? minute : most));
  const peak = requestsIn(busiest);
  const summary = `In the last hour: ${totalsInWords(minutes)}. ` +
    `The busiest minute was ${timeOfDay(busiest.start)}, with ${amount(peak, "request")}.`;
  const frame = { viewBox: `0 0 ${MINUTES} 100`, preserveAspectRatio: "none", role: "img", "aria-label": summary };
  return [
    svg("svg", frame, minutes.map((minute) => bar(minute, now, peak))),
    html("div", { class: "axis", "aria-hidden": "true" }, ["1h ago", `peak ${number(peak)} a minute`, "now"].map((text) => html("span", {}, text))),
    html("ul", { class: "legend", "aria-hidden": "true" },
      totals(minutes).map(([series, sum]) => html("li", { class: series }, html("b", {}, number(sum)), ` ${SERIES[series]}`))),
  ];
}

function bar(minute, now, peak) {
  const x = MINUTES - 1 - Math.max(0, Math.floor((now - minute.start) / 60));
  let y = 100;
  const parts = STACKED.filter((series) => minute[series] > 0).map((series) => {
    // One refusal among thousands of requests must still show.
    const height = Math.max(2, (86 * minute[series]) / peak);
    y -= height;
    return svg("rect", { class: series, x, y, width: 0.8, height });
  });
  return svg("g", { "data-key": minute.start },
    svg("title", {}, `${timeOfDay(minute.start)}: ${totalsInWords([minute])}`),
    // Unseen, so that the whole column shows the title.
    svg("rect", { x, y: 0, width: 1, height: 100 }),
    parts,
    minute.degraded > 0 && svg("rect", { class: "degraded", x, y: 0, width: 1, height: 6 }));
}

