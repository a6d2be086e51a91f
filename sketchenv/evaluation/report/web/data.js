// Reads what blobs.py stored, and builds elements. Text from a run only ever becomes a text node.
const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// The blobs follow this script, and a large report takes seconds to read. One is whole once something follows it.
async function stored(name) {
  const find = () => one("#blobs")?.content.getElementById(name);
  while (!find()?.nextSibling && document.readyState === "loading") await new Promise((wake) => setTimeout(wake, 30));
  return find().textContent;
}

async function readData(name) {
  const bytes = Uint8Array.from(atob(await stored(name)), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

async function readPicture(name) {
  const image = Object.assign(new Image(), { src: await stored(name) });
  await image.decode();
  return image;
}

function showPicture(name, image) {
  stored(name).then((source) => (image.src = source));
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
  return element("figure", {}, element("figcaption", {}, caption), showPicture(name, element("img", { alt: caption, className })));
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
