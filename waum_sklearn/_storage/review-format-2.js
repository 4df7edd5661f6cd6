// Decisions that pages of format 2 stored. They knew no project, and filed a decision
// under its run, beside a sample of that run's answers like `project.sample`.

const RUN_2 = "waum-review-1/run/";
const DECISION_2 = "waum-review-1/decision/";
const N_FACTS_NEEDED = 20;

/**
 * Give the runs that those pages took for this data set, each with its decisions as they
 * are stored today. A run `isCertain` if it contradicts none of our answers.
 */
function runsOfFormat2(sample) {
  const runs = new Map();
  for (const [name, { answers }] of stored(RUN_2)) {
    const aligned = align(sample, answers);
    // Where one class is nearly all, other data clash rarely too, so the measure is the
    // clashes that come of pairing the answers wrongly.
    const [nClashes, byChance] = [0, 1].map((shift) => countClashes(aligned, shift));
    if (overlap(sample, answers) && nClashes <= byChance / 20) {
      runs.set(name, { name, isCertain: nClashes === 0, records: [] });
    }
  }
  // A class such as +/- had an apostrophe then.
  const cell = (text) => text?.replace(/^'(?=[-+][-+/]*$)/, "");
  for (const [key, { label, isSkipped, saved, time, hashes, place }] of stored(DECISION_2)) {
    const [run, queue, task] = JSON.parse(key);
    const steps = label || isSkipped ? [{ label: cell(label), isSkipped, time }] : [];
    const record = { steps, time, saved: cell(saved), savedAt: time, hashes, place };
    runs.get(run)?.records.push([queue, idOf(cell(task)), record]);
  }
  return [...runs.values()];
}

/** Give each side's values by key, as far as both know all their facts, and the shared keys. */
function align(ours, theirs) {
  const last = Math.min(ours.at(-1)?.[0] ?? 0, theirs.at(-1)?.[0] ?? 0);
  const [a, b] = [valuesByKey(ours, last), valuesByKey(theirs, last)];
  return { a, b, shared: [...a.keys()].filter((key) => b.has(key)) };
}

/** Ask for more shared facts than could agree by luck, unless a run hardly has that many. */
function overlap(ours, theirs) {
  const { a, b, shared } = align(ours, theirs);
  const nOfSmaller = Math.min(valuesByKey(ours).size, valuesByKey(theirs).size);
  return shared.length >= Math.max(Math.min(a.size, b.size) / 4, Math.min(N_FACTS_NEEDED, nOfSmaller / 2));
}

function countClashes({ a, b, shared }, shift) {
  return shared.filter((key, i) => clash(a.get(key), b.get(shared[(i + shift) % shared.length]))).length;
}

function valuesByKey(facts, last = Infinity) {
  const values = new Map();
  for (const [key, value] of facts) {
    if (key > last) break;
    values.set(key, (values.get(key) ?? new Set()).add(value));
  }
  return values;
}

/** A worker may answer again, so values clash only if neither side holds the other. */
function clash(a, b) {
  return [...a].some((value) => !b.has(value)) && [...b].some((value) => !a.has(value));
}
