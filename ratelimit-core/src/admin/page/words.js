// Numbers, times and limits in words.

/** `value` may also be "unlimited". */
const number = (value) => value.toLocaleString("en");

const amount = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** As in "45s", "12m" or "3h 5m". */
function span(seconds) {
  const minutes = Math.round(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (seconds < 60) return `${Math.max(0, Math.round(seconds))}s`;
  if (hours === 0) return `${minutes}m`;
  if (hours < 48) return minutes % 60 ? `${hours}h ${minutes % 60}m` : `${hours}h`;
  return `${Math.round(hours / 24)}d`;
}

const date = (epochSeconds) => new Date(epochSeconds * 1000);
const timeOfDay = (epochSeconds) => date(epochSeconds).toLocaleTimeString([], { timeStyle: "short" });
const fullTime = (epochSeconds) => date(epochSeconds).toLocaleString([], { dateStyle: "medium", timeStyle: "long" });

/** As in "5 per 1m". `rule` is missing if this server does not have it. */
function limitInWords(calls, rule) {
  if (calls === "unlimited" || !rule) return number(calls);
  return `${number(calls)} ${rule.algorithm.value === "Concurrency" ? "at once" : `per ${rule.period.value}`}`;
}

function quotaInWords({ calls, burst, anchor }, rule) {
  const parts = [calls != null && limitInWords(calls, rule), burst && `burst ${number(burst)}`, anchor && `from ${anchor}`];
  return present(parts).join(", ");
}

const SCOPES = { PerIp: "for each address", PerUser: "for each user", PerKey: "for each key", Global: "for everyone together" };

