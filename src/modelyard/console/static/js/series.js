// From counters to series. Each gateway and engine counts from its own start, so only its growth is added up.

const KEPT_SECONDS = 300;
const RECENT_SECONDS = 10;
// A longer silence, as while the tab was hidden, is left as a gap.
const GAP_SECONDS = 20;

const histories = new Map();

/** Add a reading to the history called `name`. Gives its points: `{time, seconds, grown, queue}`. */
export function record(name, time, counters) {
  const history = histories.get(name) ?? { time: 0, counters: {}, points: [] };
  if (time <= history.time) return history.points;
  const points = history.points.filter((point) => point.time >= time - KEPT_SECONDS);
  const seconds = time - history.time;
  const known = Object.keys(counters).filter((source) => seconds < GAP_SECONDS && source in history.counters);
  const grown = {};
  let queue = 0;
  for (const source of known) {
    const { queue: waiting = 0, readAt, ...totals } = counters[source];
    const before = history.counters[source];
    const restarted = Object.entries(totals).some(([key, total]) => total < before[key]);
    // An engine is read at times of its own, so its growth is scaled to the point's length.
    const scale = readAt > before.readAt ? seconds / (readAt - before.readAt) : 1;
    for (const [key, total] of Object.entries(totals)) {
      grown[key] = (grown[key] ?? 0) + scale * (total - (restarted ? 0 : (before[key] ?? 0)));
    }
    queue += waiting;
  }
  if (points.length || known.length) points.push({ time, seconds, grown, queue: known.length ? queue : NaN });
  histories.set(name, { time, counters, points });
  return points;
}

/** The latest points as one, since a single one of a quiet service often holds no request. */
export function recent(points) {
  const merged = { seconds: 0, grown: {}, queue: points.at(-1)?.queue };
  for (const { seconds, grown } of points.filter((point) => point.time > points.at(-1).time - RECENT_SECONDS)) {
    if (Object.keys(grown).length) merged.seconds += seconds;
    for (const [key, growth] of Object.entries(grown)) merged.grown[key] = (merged.grown[key] ?? 0) + growth;
  }
  return merged;
}

// Each of these takes a point, and gives NaN where there is nothing to say.
export const rate = (key) => (point) => point.grown[key] / point.seconds;
export const share = (part, all) => (point) => point.grown[part] / point.grown[all];

/** Interpolated within a histogram's bucket, as Prometheus does. */
export const quantile = (histogram, q) => (point) => {
  const buckets = Object.entries(point.grown)
    .filter(([key]) => key.startsWith(`${histogram}:`))
    .map(([key, count]) => [Number(key.split(":")[1].replace("+Inf", "Infinity")), count])
    .sort(([a], [b]) => a - b);
  const rank = q * buckets.at(-1)?.[1];
  if (!rank) return NaN;
  const index = buckets.findIndex(([, count]) => count >= rank);
  const [[low, below], [high, count]] = [buckets[index - 1] ?? [0, 0], buckets[index]];
  return high === Infinity ? low : low + ((high - low) * (rank - below)) / (count - below);
};
