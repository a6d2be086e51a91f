// canvas/raster.py again, rounding to float32 where it does, so that a stroke is 13 numbers and not a picture.
// A test holds the two to the same pixels.
const f = Math.fround;
const unit = (value) => Math.min(Math.max(value, 0), 1);
const FLATNESS = 0.2, LANES = 8, TIE = 4e-6;

function conesOf(stroke, width, height) {
  const x0 = stroke[0] * width, y0 = stroke[1] * height;
  const speedX = 2 * (stroke[2] * width - x0), speedY = 2 * (stroke[3] * height - y0);
  const bendX = stroke[4] * width - x0 - speedX, bendY = stroke[5] * height - y0 - speedY;
  const [r0, r1] = [stroke[6], stroke[8]].map((value) => 0.5 + value * (Math.min(width, height) / 4 - 0.5));
  const forFlatness = Math.sqrt(Math.sqrt(bendX * bendX + bendY * bendY) / (4 * FLATNESS));
  const forTightBoxes = Math.min(Math.abs(speedX + bendX), Math.abs(speedY + bendY)) / (2 * Math.max(r0, r1) + LANES);
  const count = Math.max(1, Math.ceil(Math.max(forFlatness, forTightBoxes)));
  const disc = (t) => ({ x: x0 + t * (speedX + t * bendX), y: y0 + t * (speedY + t * bendY), r: r0 + t * (r1 - r0), t });
  return Array.from({ length: count }, (_, index) => cone(disc(index / count), disc((index + 1) / count), width, height));
}

function cone(a, b, width, height) {
  const dx = b.x - a.x, dy = b.y - a.y, growth = b.r - a.r, length = Math.sqrt(dx * dx + dy * dy);
  const isDisc = length <= Math.abs(growth) + 1e-6, start = isDisc && growth >= 0 ? b : a;
  const swept = (value, ofDisc = 0) => (isDisc ? ofDisc : f(value));
  return {
    top: Math.max(0, Math.floor(Math.min(a.y - a.r, b.y - b.r))),
    bottom: Math.min(height, Math.ceil(Math.max(a.y + a.r, b.y + b.r))),
    left: Math.max(0, Math.floor(Math.min(a.x - a.r, b.x - b.r))),
    right: Math.min(width, Math.ceil(Math.max(a.x + a.r, b.x + b.r))),
    x: f(start.x), y: f(start.y), radius: f(start.r), t: f(start.t),
    alongX: swept(dx / length, 1), alongY: swept(dy / length), length: swept(length), perLength: swept(1 / length),
    lean: swept(growth / Math.sqrt(length * length - growth * growth)), growth: swept(growth), tChange: swept(b.t - a.t),
  };
}

// `nearest` and `ts` hold each pixel's least distance and the t that has it. They are left at 1 and 0.
function drawStroke({ data, width, height }, values, nearest, ts) {
  const stroke = values.map((value) => unit(f(value))), cones = conesOf(stroke, width, height);
  const tie = f(TIE * Math.max(width, height));
  for (const c of cones) {
    for (let y = c.top; y < c.bottom; y++) {
      const dy = f(y + 0.5 - c.y);
      for (let x = c.left, at = y * width + x; x < c.right; x++, at++) {
        const dx = f(x + 0.5 - c.x);
        const along = f(f(dx * c.alongX) + f(dy * c.alongY)), across = Math.abs(f(f(dx * c.alongY) - f(dy * c.alongX)));
        const share = unit(f(f(along + f(across * c.lean)) * c.perLength)), beyond = f(along - f(share * c.length));
        const reach = f(Math.sqrt(f(f(beyond * beyond) + f(across * across))));
        const distance = f(reach - f(f(share * c.growth) + c.radius));
        if (distance <= f(nearest[at] + tie)) ts[at] = Math.max(ts[at], f(f(share * c.tChange) + c.t));
        if (distance < nearest[at]) nearest[at] = distance;
      }
    }
  }
  const opacityChange = f(stroke[9] - stroke[7]), colour = stroke.slice(10).map((value) => f(255 * value));
  for (const c of cones) {
    for (let y = c.top; y < c.bottom; y++) {
      for (let at = y * width + c.left; at < y * width + c.right; at++) {
        const weight = f(unit(f(0.5 - nearest[at])) * f(f(ts[at] * opacityChange) + stroke[7]));
        for (let channel = 0; weight && channel < 3; channel++) {
          const old = data[4 * at + channel];
          data[4 * at + channel] = f(old + f(f(colour[channel] - old) * weight));
        }
        nearest[at] = 1;
        ts[at] = 0;
      }
    }
  }
}

// Paints any of an episode's lists of strokes. It keeps some canvases on the way, so that going back is quick.
class Painter {
  constructor(context, count) {
    const { width, height } = context.canvas;
    this.context = context;
    this.background = context.getImageData(0, 0, width, height);
    this.scratch = [new Float32Array(width * height).fill(1), new Float32Array(width * height)];
    this.every = Math.max(8, Math.ceil(count / 16));
    this.after = new Map();
  }

  paint(strokes) {
    const known = strokes.findLastIndex((stroke) => this.after.has(stroke));
    const image = structuredClone(this.after.get(strokes[known]) ?? this.background);
    for (let index = known + 1; index < strokes.length; index++) {
      drawStroke(image, strokes[index], ...this.scratch);
      if (index % this.every === 0) this.after.set(strokes[index], structuredClone(image));
    }
    this.context.putImageData(image, 0, 0);
  }
}
