// Reads what blobs.py stored, and builds elements. Text from a run only ever becomes a text node.
const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

const stored = (name) => one("#blobs").content.getElementById(name).textContent;

function readData(name) {
  const bytes = Uint8Array.from(atob(stored(name)), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

async function readPicture(name) {
  const image = Object.assign(new Image(), { src: stored(name) });
  await image.decode();
  return image;
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function figure(caption, name, className = "") {
  return element("figure", {}, element("figcaption", {}, caption), element("img", { src: stored(name), alt: caption, className }));
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
