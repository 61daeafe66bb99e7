// Filters and lists the report's sentences, and draws its trends. User text is only ever a text node.
const PAGE_SIZE = 20;
const MILLISECONDS_PER_DAY = 86_400_000;
const { aspects, ratings, segments, themes, reviews, mentions, phrases, periods, trends } = JSON.parse(
  document.getElementById("data").textContent,
);
const [form, status, results, moreButton] = ["filters", "status", "results", "more"].map((id) =>
  document.getElementById(id),
);
const fields = form.elements;
const searchTexts = reviews.sentences.map((sentences) => (sentences ? normalizeText(sentences.join(" ")) : ""));
let selection = []; // The matching mentions whose reviews are in the page.

function normalizeText(text) {
  return text.toLowerCase().replaceAll("’", "'");
}

function formatCount(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

function describeMention(index) {
  const review = mentions.review[index];
  const day = reviews.day?.[review];
  return {
    date: day ? new Date(day * MILLISECONDS_PER_DAY).toISOString().slice(0, 10) : "",
    segment: segments[reviews.segment?.[review]] ?? "",
    aspect: aspects[mentions.aspect[index]],
    rating: ratings[mentions.rating[index]] ?? (mentions.polarity[index] < 0 ? "complaint" : ""),
    theme: themes[mentions.theme[index]]?.phrase ?? "",
    phrase: phrases[index],
    sentence: reviews.sentences[review][mentions.sentence[index]],
    review: reviews.sentences[review].join(" "),
  };
}

function applyFilters() {
  const query = normalizeText(fields.query.value.trim());
  const tests = ["aspect", "polarity", "theme"]
    .filter((name) => fields[name].value)
    .map((name) => [mentions[name], Number(fields[name].value)]);
  const segment = fields.segment.value ? Number(fields.segment.value) : null;
  const [since, to] = [fields.since, fields.to].map((field) => field.valueAsNumber / MILLISECONDS_PER_DAY);
  const hasDates = Boolean(fields.since.value || fields.to.value);
  const isIncluded = searchTexts.map(
    (text, review) =>
      (segment === null || reviews.segment[review] === segment) &&
      !(hasDates && (!reviews.day[review] || reviews.day[review] < since || reviews.day[review] > to)) &&
      text.includes(query),
  );
  const matches = [];
  mentions.review.forEach((review, index) => {
    if (isIncluded[review] && tests.every(([values, value]) => values[index] === value)) matches.push(index);
  });
  selection = matches.filter((index) => phrases[index]);
  // The mentions of one review are consecutive.
  const reviewCount = matches.filter((index, rank) => mentions.review[index] !== mentions.review[matches[rank - 1]]).length;
  status.textContent =
    formatCount(reviewCount, "review") +
    (matches.length > reviewCount ? `, with ${formatCount(matches.length, "label")}` : "") +
    (query && document.getElementById("sample") ? " in the sample" : "") +
    (selection.length < matches.length ? `. The sample has ${formatCount(selection.length, "sentence")} of them` : "") +
    ".";
  results.replaceChildren();
  appendResults();
}

function appendResults() {
  const query = normalizeText(fields.query.value.trim());
  const items = selection.slice(results.children.length, results.children.length + PAGE_SIZE).map((index) => {
    const { date, segment, aspect, rating, phrase, sentence, review } = describeMention(index);
    const item = document.getElementById("result").content.firstElementChild.cloneNode(true);
    const start = sentence.indexOf(phrase);
    const mark = Object.assign(document.createElement("mark"), { textContent: phrase });
    item.className = `polarity${mentions.polarity[index]}`;
    item.querySelector("bdi").append(sentence.slice(0, start), mark, sentence.slice(start + phrase.length));
    item.querySelector("small").textContent = [rating ? `${aspect}: ${rating}` : aspect, segment, date].filter(Boolean).join(" · ");
    item.querySelector("p").textContent = review;
    item.querySelector("details").open = !normalizeText(sentence).includes(query);
    return item;
  });
  results.append(...items);
  moreButton.hidden = results.children.length === selection.length;
  return items;
}

function setFilters(query) {
  form.reset();
  for (const [name, value] of new URLSearchParams(query)) fields[name].value = value;
  applyFilters();
}

function exportSelection() {
  // A spreadsheet runs a cell that starts like a formula, and may assume another delimiter. ";-)" is none.
  const formulaStart = /(?<=^|[;\t\r\n])(?= *[-+=@－＋＝＠](?![()]+(\s|$)))|^(?=\s+[-+=@－＋＝＠])/g;
  const formatCell = (text) => `"${text.replace(formulaStart, "'").replaceAll('"', '""')}"`;
  const names = [reviews.day && "date", reviews.segment && "segment"].filter(Boolean);
  names.push("aspect", "rating", "theme", "phrase", "sentence", "review");
  const rows = [names, ...selection.map(describeMention).map((cells) => names.map((name) => cells[name]))];
  const lines = rows.map((cells) => `${cells.map(formatCell).join(",")}\r\n`);
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "sentences.csv" }).click();
}

function drawTrend(canvas) {
  const points = trends[canvas.dataset.aspect];
  const getValues = (column) => points.map((point) => point?.[column] ?? null);
  const band = { borderWidth: 0, pointRadius: 0, pointHoverRadius: 0, backgroundColor: "#b0440424" };
  const line = { borderColor: "#b04404", backgroundColor: "#b04404", borderWidth: 2, pointRadius: 2 };
  const links = canvas.parentElement.nextElementSibling.querySelectorAll("td:first-of-type a");
  const ticks = { maxTicksLimit: 5, maxRotation: 0 };
  new Chart(canvas, {
    type: "line",
    data: {
      labels: periods,
      datasets: [{ data: getValues(0), ...line }, { data: getValues(1), ...band }, { data: getValues(2), ...band, fill: 1 }],
    },
    options: {
      locale: "en",
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "index", intersect: false },
      onClick: (event, [point]) => point && links[point.index].click(),
      plugins: { legend: { display: false }, tooltip: { displayColors: false, filter: (item) => !item.datasetIndex } },
      scales: {
        x: { grid: { display: false }, ticks: { ...ticks, autoSkipPadding: 16 } },
        y: { min: 0, ticks: { ...ticks, format: { style: "percent", minimumFractionDigits: 0, maximumFractionDigits: 2 } } },
      },
    },
  });
}

document.addEventListener("click", ({ target }) => {
  const link = target.closest("a[data-filter]");
  if (link) setFilters(link.dataset.filter);
});
form.addEventListener("input", ({ target }) => {
  // A theme belongs to one aspect and polarity.
  const theme = themes[fields.theme.value];
  if (target === fields.theme && theme) [fields.aspect.value, fields.polarity.value] = [theme.aspect, theme.polarity];
  if (target === fields.aspect || target === fields.polarity) fields.theme.value = "";
  applyFilters();
});
form.addEventListener("submit", (event) => event.preventDefault());
document.getElementById("clear").addEventListener("click", () => setFilters(""));
document.getElementById("export").addEventListener("click", exportSelection);
moreButton.addEventListener("click", () => appendResults()[0].querySelector("summary").focus());
setFilters(document.querySelector('[name="polarity"] [value="-1"]') ? "polarity=-1" : "");
document.querySelectorAll("canvas").forEach(drawTrend);
