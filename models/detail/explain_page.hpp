// The page that explain() fills with data. Names reach it only through textContent, so they stay text.
#pragma once

#include <string_view>

namespace minicnn::detail {

constexpr std::string_view kExplainPage = R"html(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<title>minicnn</title>
<style>
* { box-sizing: border-box }
body { font: 15px/1.45 system-ui, sans-serif; color: #1d232b; background: #f3f4f6; max-width: 980px;
       margin: 0 auto; padding: 16px; overflow-wrap: anywhere }
h1 { font-size: 22px; margin: 4px 0 }
h2 { font-size: 16px; margin: 0 0 8px }
p { margin: 6px 0 }
section { background: #fff; border: 1px solid #d9dde3; border-radius: 8px; padding: 12px; margin: 10px 0 }
small, figcaption, .note { color: #566070; font-size: 13px; font-weight: normal }
h2 small { display: inline-block; margin-left: 8px }
figure { margin: 0; min-width: 0 }
canvas { display: block; width: 100%; image-rendering: pixelated; outline: 1px solid #d9dde3 }
.overview { display: grid; grid-template-columns: 1fr 1fr 2fr; gap: 16px }
.maps { display: grid; grid-template-columns: repeat(8, 1fr); gap: 8px }
.maps canvas + canvas { margin-top: 4px }
.strip canvas { height: 22px }
.close-up { display: grid; grid-template-columns: repeat(4, 1fr); gap: 12px; margin: 8px 0 }
.choices { margin-top: 12px; padding-top: 10px; border-top: 1px solid #d9dde3 }
.choices button { font: inherit; margin: 2px 0 2px 6px; padding: 2px 10px; border: 1px solid #8a94a3;
                  border-radius: 5px; background: #fff; cursor: pointer }
.choices [aria-pressed=true] { background: #1d232b; color: #fff }
.board { position: relative }
.cells, .marks { position: absolute; inset: 0 }
.cells { display: grid }
.cells button { all: unset; cursor: crosshair; min-width: 0; min-height: 0 }
.marks { pointer-events: none }
.marks div { position: absolute; box-shadow: 0 0 0 2px #1d232b, 0 0 0 3px #fff }
.marks .argmax { border-radius: 50%; background: #00d95f; box-shadow: 0 0 0 1px #1d232b; scale: .7 }
.status { min-height: 2.9em }
table { width: 100%; border-collapse: collapse }
td { padding: 2px 6px }
td + td { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }
.target { font-weight: bold; background: #fdeee2 }
@media (max-width: 640px) {
  .overview, .close-up { grid-template-columns: 1fr 1fr }
  .overview > :last-child { grid-column: span 2 }
  .maps { grid-template-columns: repeat(4, 1fr) }
}
</style>
</head>
<body>
<noscript>This page draws its pictures with JavaScript.</noscript>
<script id="data" type="application/json">@DATA@</script>
<script>
'use strict';
const data = JSON.parse(document.getElementById('data').textContent);

function add(parent, tag, className = '', text = '') {
  return parent.appendChild(Object.assign(document.createElement(tag), {className, textContent: text}));
}
const shown = number => Number.isFinite(number) ? String(Number(number.toPrecision(3))) : 'not finite';

// Packed maps as a list of {values, height, width, largest}.
function unpack({base64, largest, height, width}) {
  const bytes = new DataView(Uint8Array.from(atob(base64), c => c.charCodeAt(0)).buffer);
  const all = Array.from({length: bytes.byteLength / 2}, (_, i) => bytes.getInt16(2 * i))
      .map(level => level === -32768 ? NaN : level / 32767 * largest);
  const size = height * width;
  return Array.from({length: all.length / size},
                    (_, i) => ({values: all.slice(i * size, (i + 1) * size), height, width, largest}));
}
const isFeatures = maps => maps[0].values.length === 1;
const asRow = maps => ({...maps[0], values: maps.map(map => map.values[0]), width: maps.length});
const rescaled = map =>
    ({...map, largest: map.values.filter(Number.isFinite).reduce((a, b) => Math.max(a, Math.abs(b)), 0)});

// White at zero, orange above, blue below.
const signedColours = map => i => {
  const share = Math.abs(map.values[i] / map.largest) ** 0.7 || 0;
  if (Number.isNaN(map.values[i])) return [255, 0, 255];
  return (map.values[i] > 0 ? [205, 72, 0] : [16, 84, 186]).map(full => 255 + (full - 255) * share);
};

function draw(parent, map, label, colour = signedColours(map)) {
  const canvas = Object.assign(add(parent, 'canvas'), {width: map.width, height: map.height});
  canvas.setAttribute('role', 'img');
  canvas.setAttribute('aria-label', label);
  canvas.style.aspectRatio = Math.min(Math.max(map.width / map.height, 0.5), 8);
  const image = new ImageData(map.width, map.height);
  map.values.forEach((_, i) => image.data.set([...colour(i), 255], 4 * i));
  canvas.getContext('2d').putImageData(image, 0, 0);
}

function figure(parent, caption) {
  const element = add(parent, 'figure');
  add(element, 'figcaption', '', caption);
  return element;
}

function overview() {
  const section = add(document.body, 'section', 'overview');
  const x = unpack(data.x), dx = unpack(data.dx);
  const finite = x.flatMap(map => map.values).filter(Number.isFinite).sort((a, b) => a - b);
  const light = value => 255 * (value - finite[0]) / (finite.at(-1) - finite[0]);
  const input = figure(section, `Input ${data.shape}`), gradient = figure(section, 'Its gradient');
  if (isFeatures(x)) {
    draw(input, asRow(x), 'the input');
    draw(gradient, asRow(dx), 'its gradient');
  } else {
    draw(input, x[0], 'the input', i => [0, 1, 2].map(c => light(x[c % x.length].values[i])));
    const strongest = (_, i) => dx.map(map => map.values[i]).reduce((a, b) => Math.abs(b) > Math.abs(a) ? b : a);
    draw(gradient, {...dx[0], values: dx[0].values.map(strongest)}, 'its gradient');
  }
  const table = add(figure(section, 'Largest outputs'), 'table');
  for (const {name, value, target} of data.outputs) {
    const row = add(table, 'tr', target ? 'target' : '');
    add(row, 'td', '', name);
    add(row, 'td', '', shown(value));
  }
}

function featureMaps(section, layer) {
  const y = unpack(layer.y), dy = unpack(layer.dy);
  if (isFeatures(y)) {
    draw(add(section, 'div', 'strip'), asRow(y), 'outputs');
    draw(add(section, 'p', 'strip'), asRow(dy), 'their gradients');
  } else {
    const maps = add(section, 'div', 'maps');
    layer.channels.forEach((channel, i) => {
      const pair = figure(maps, `channel ${channel}`);
      draw(pair, y[i], `channel ${channel}`);
      draw(pair, dy[i], `gradient of channel ${channel}`);
    });
  }
  const part = y.length < layer.channelCount ?
      ` The ${y.length} of ${layer.channelCount} with the largest output × gradient.` : '';
  add(section, 'p', 'note',
      `Above: output, up to ±${shown(layer.y.largest)}. Below: gradient, up to ±${shown(layer.dy.largest)}.${part}`);
}

// Four boards for one channel of a pooling layer. The pooled ones take the pointer, and the first also the keys.
function boards(parent, pool, choice) {
  const {rows, columns} = pool;
  const grid = add(parent, 'div', 'close-up');
  const status = add(parent, 'p', 'status', 'Point at a pooled cell, or tab to one and use the arrow keys.');
  status.setAttribute('role', 'status');
  const [x, y, dy, dx] = [['x', 'Input'], ['y', 'Pooled'], ['dy', 'Gradient, pooled'], ['dx', 'Gradient, sent back']]
      .map(([key, caption]) => {
        const map = rescaled(unpack(pool[key])[choice]);
        const board = add(figure(grid, caption), 'div', 'board');
        draw(board, map, caption);
        return {...map, board, marks: add(board, 'div', 'marks')};
      });
  const mark = (on, className, top, left, height = 1, width = 1) => Object.assign(add(on.marks, 'div', className).style, {
    top: `${100 * top / on.height}%`, height: `${100 * height / on.height}%`,
    left: `${100 * left / on.width}%`, width: `${100 * width / on.width}%`});
  // A window's cells along an axis, as [first, count] runs: one, or one per cell if it is dilated.
  const runs = (axis, [first, count]) => axis.step === 1 ? [[first - axis.input, count]] :
      Array.from({length: count}, (_, tap) => [first - axis.input + tap * axis.step, 1]);
  const place = cell => [Math.floor(cell / y.width), cell % y.width];
  const nameOf = cell => `Cell (${rows.output + place(cell)[0]}, ${columns.output + place(cell)[1]})`;

  function light(cell) {
    const [i, j] = place(cell);
    const index = pool.argmax?.[choice * y.values.length + cell];
    const [h, w] = [Math.floor(index / pool.planeWidth), index % pool.planeWidth];
    for (const on of [x, y, dy, dx]) on.marks.replaceChildren();
    for (const on of [y, dy]) mark(on, 'cell', i, j);
    for (const on of [x, dx]) {
      for (const [top, height] of runs(rows, rows.windows[i])) {
        for (const [left, width] of runs(columns, columns.windows[j])) mark(on, 'window', top, left, height, width);
      }
      if (pool.argmax) mark(on, 'argmax', h - rows.input, w - columns.input);
    }
    const size = `${rows.windows[i][1]}×${columns.windows[j][1]}`;
    status.textContent = `${nameOf(cell)} is ${shown(y.values[cell])}, ` + (pool.argmax ?
        `the maximum of its ${size} cells, found at (${h}, ${w}): argmax ${index}. ` +
        `Its gradient, ${shown(dy.values[cell])}, goes back to that cell alone.` :
        `the average over its window of ${size} input cells. ` +
        `Its gradient, ${shown(dy.values[cell])}, is shared evenly among them.`);
  }

  const sizes = y.values.map((value, cell) => Math.abs(value * dy.values[cell]) || 0);
  const start = sizes.indexOf(Math.max(...sizes));
  for (const on of [y, dy]) {
    const cells = add(on.board, 'div', 'cells');
    cells.style.gridTemplate = `repeat(${y.height}, 1fr) / repeat(${y.width}, 1fr)`;
    if (on === dy) cells.setAttribute('aria-hidden', 'true');
    y.values.forEach((_, cell) => {
      const button = add(cells, 'button');
      button.tabIndex = on === y && cell === start ? 0 : -1;
      button.setAttribute('aria-label', nameOf(cell));
      button.onpointerenter = button.onfocus = () => light(cell);
      button.onkeydown = event => {
        const move = {ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1]}[event.key];
        if (!move) return;
        event.preventDefault();
        const [i, j] = place(cell).map((at, axis) => at + move[axis]);
        if (i < 0 || j < 0 || i >= y.height || j >= y.width) return;
        const next = cells.children[i * y.width + j];
        for (const each of cells.children) each.tabIndex = on === y && each === next ? 0 : -1;
        next.focus();
      };
    });
  }
}

function closeUp(section, pool) {
  const whole = pool.rows.whole && pool.columns.whole;
  const choices = add(section, 'div', 'choices', `Close-up of ${whole ? '' : 'the middle of '}channel`);
  const view = add(section, 'div');
  const choose = choice => {
    buttons.forEach((button, i) => button.setAttribute('aria-pressed', i === choice));
    view.replaceChildren();
    boards(view, pool, choice);
  };
  const buttons = pool.channels.map((channel, i) =>
      Object.assign(add(choices, 'button', '', channel), {onclick: () => choose(i)}));
  choose(0);
}

document.title = data.title;
add(document.body, 'h1', '', data.title);
add(document.body, 'p', 'note',
    `Outputs flow down the page. The gradient of “${data.outputs.find(output => output.target).name}” flows back up ` +
    'to the input. Orange is positive, blue negative, and magenta not finite.');
overview();
for (const layer of data.layers) {
  const section = add(document.body, 'section');
  const heading = add(section, 'h2', '', layer.position ? `${layer.position} · ${layer.name} ` : `${layer.name} `);
  add(heading, 'small', '', `${layer.input} → ${layer.output}`);
  if (layer.y) featureMaps(section, layer);
  if (layer.pooling) closeUp(section, layer.pooling);
}
</script>
</body>
</html>
)html";

}  // namespace minicnn::detail
