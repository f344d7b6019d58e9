"use strict";

// A corpus can have more failures than a browser can lay out, so rows are made as they are asked for.
const ROWS_AT_A_TIME = 200;

const failures = JSON.parse(document.getElementById("data").textContent);
const texts = failures.map(({ name, status, error }) => `${name} ${status} ${error}`.toLowerCase());
const [search, count, more] = ["search", "count", "more"].map((id) => document.getElementById(id));
const rows = document.querySelector("#failures tbody");
let matches = failures;

// Strings become text nodes, never markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function row({ name, status, error, frames, pictures }) {
  const figures = pictures.map(([caption, src]) =>
    element("figure", {}, element("img", { src, alt: `Frame ${caption}` }), element("figcaption", {}, caption)),
  );
  return element(
    "tr",
    {},
    element("td", { className: "name" }, name),
    element("td", { className: "status bad" }, status),
    element("td", { className: "cause" }, error),
    element("td", {}, frames, element("div", { className: "pictures" }, ...figures)),
  );
}

function showMore() {
  const shown = rows.childElementCount;
  rows.append(...matches.slice(shown, shown + ROWS_AT_A_TIME).map(row));
  more.hidden = rows.childElementCount === matches.length;
}

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  matches = failures.filter((_, place) => words.every((word) => texts[place].includes(word)));
  count.textContent = `${matches.length.toLocaleString("en")} of ${failures.length.toLocaleString("en")}`;
  rows.replaceChildren();
  showMore();
}

search.addEventListener("input", filter);
more.addEventListener("click", showMore);
filter();
