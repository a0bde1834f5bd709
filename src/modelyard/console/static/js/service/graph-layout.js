// Where a graph's boxes go: left to right from the root, with a row for each call. A node is placed once.

/** Gives boxes `{column, row}`, each with a `node` or a `step`, and links `{from, to, label, step, index}`. */
export function layOut(nodes) {
  const [placed, links] = [new Map(), []];
  // Nodes in the reverse of the order of finishing, which puts each after all that lead to it.
  const [finished, calls] = [[], []];
  let rows = 0;

  function place(name) {
    const box = { name, node: nodes[name], column: 0 };
    placed.set(name, box);
    const firstRow = rows;
    (box.node.steps ?? []).forEach((step, index) => {
      // The gateway's name for the step, in a trace.
      const label = `${name}/${step.name || index}`;
      const isNode = Object.hasOwn(nodes, step.nodeName ?? "");
      const to = isNode ? (placed.get(step.nodeName) ?? place(step.nodeName)) : { step, label, row: rows++ };
      if (!isNode) calls.push(to);
      links.push({ from: box, to, label, step, index });
    });
    if (rows === firstRow) rows++;
    box.row = (firstRow + rows - 1) / 2;
    finished.unshift(box);
    return box;
  }

  if (nodes.root) place("root");
  for (const box of finished) {
    for (const { from, to } of links) if (from === box) to.column = Math.max(to.column ?? 0, box.column + 1);
  }
  const boxes = [...finished, ...calls];
  return { boxes, links, rows, columns: 1 + Math.max(0, ...boxes.map((box) => box.column)) };
}
