// The keys of a question's classes, and the search among them. Neither depends on the task.

const DIGITS = [..."1234567890"];
const LETTERS = [..."abcdefghijklmnopqrtvwxyz"]; // S skips, and U undoes.

/** Give the number or the letter that a name is, or that numbers it as in "2 - fair". */
const ownKey = (name) => /^(-?\d+(\.\d+)?(?![\p{L}\d])|[a-z](?=$|[).:]| -))/iu.exec(name)?.[0].toLowerCase();

/** Give each class a `key`, if all can have one. The key 1 must never mean the class 0, nor A mean K. */
function arrange({ name, cell, classes: named }) {
  const wanted = named.map((one) => ownKey(one.name));
  const own = wanted.map((key) => (wanted.indexOf(key) === wanted.lastIndexOf(key) ? key : undefined));
  const hasNumbers = wanted.some((key) => /\d/.test(key ?? ""));
  const free = [...(hasNumbers ? [] : DIGITS), ...LETTERS.filter((letter) => !wanted.includes(letter))];
  const keys = own.map((key) => key ?? free.shift());
  const hasKeys = !keys.includes(undefined);
  const classes = named.map((one, i) => ({ ...one, plain: plain(one.name), key: hasKeys ? keys[i] : undefined }));
  return { name, cell, classes, hasKeys, isScale: own.every(Boolean) };
}

/** Give the classes that hold all the words of a query, the closest first. */
function search(classes, query) {
  const wanted = plain(query.trim());
  const words = wanted.split(/\s+/);
  const closeness = (one) => (one.name === query) + (one.plain === wanted) + one.plain.startsWith(wanted);
  return classes
    .filter((one) => words.every((word) => one.plain.includes(word)))
    .sort((a, b) => closeness(b) - closeness(a));
}

function plain(text) {
  return text.normalize("NFD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
}
