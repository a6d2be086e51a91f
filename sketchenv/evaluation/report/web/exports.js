// Saves a block's table or figure, when one of its buttons is pressed.
const LONGEST_NAME = 60;  // letters of a saved file's, each of which may take four of its 255 bytes
const PNG_SCALE = 2;

function download(name, content, type) {
  const href = URL.createObjectURL(new Blob([content], { type }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10000);
}

// A block's tab and title, and a number if an earlier block has the same.
function fileName(block) {
  const words = (each) => {
    const { tab } = each.closest("section").dataset, title = one("h2", each).textContent;
    const named = title.startsWith(tab) ? title : `${tab} ${title}`;
    return named.toLowerCase().match(/[\p{L}\p{N}]+/gu).join("-").slice(0, LONGEST_NAME);
  };
  const place = all(".block").filter((each) => words(each) === words(block)).indexOf(block);
  return place ? `${words(block)}_${place + 1}` : words(block);
}

const sourceOf = (svg) => new XMLSerializer().serializeToString(svg);

async function asPng(svg) {
  const image = Object.assign(new Image(), { src: `data:image/svg+xml,${encodeURIComponent(sourceOf(svg))}` });
  await image.decode();
  const canvas = new OffscreenCanvas(PNG_SCALE * image.width, PNG_SCALE * image.height);
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob();
}

async function save(button) {
  const block = button.closest(".block"), { suffix } = button.dataset;
  const name = `${fileName(block)}.${suffix}`;
  if (suffix === "svg") return download(name, sourceOf(one("svg", block)), "image/svg+xml");
  if (suffix === "png") return download(name, await asPng(one("svg", block)), "image/png");
  download(name, (await readData(button.parentElement.dataset.exports))[suffix], "text/plain;charset=utf-8");
}

for (const button of all(".exports button")) button.onclick = () => save(button);
