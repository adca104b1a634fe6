// Columns of numbers, as columns.py packs them.

async function unpack({ layout, bytes }) {
  const text = atob(bytes), packed = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) packed[at] = text.charCodeAt(at);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(stream).arrayBuffer());
  const columns = {};
  let at = 0;
  for (const { name, length, fractional, summed } of layout) {
    const words = new Int32Array(length);
    for (let row = 0, word = 0; row < length; row++, at++) {
      const folded =
        planes[at] | (planes[at + length] << 8) | (planes[at + 2 * length] << 16) | (planes[at + 3 * length] << 24);
      words[row] = word = ((summed ? word : 0) + ((folded >>> 1) ^ -(folded & 1))) | 0;
    }
    at += 3 * length;
    columns[name] = fractional ? new Float32Array(words.buffer) : words;
  }
  return columns;
}
