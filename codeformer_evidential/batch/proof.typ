// The proof's layout. Every text comes from `data` as a string, so none is ever read as markup.
#let data = json(bytes(sys.inputs.data))
#let quiet = rgb("#6b645a")
#let tones = (bad: rgb("#982f20"), fair: rgb("#785105"), good: rgb("#23603a"), plain: quiet)
#set document(title: data.name, date: none)
#set page(paper: "a4", margin: (x: 16mm, y: 15mm))
#set text(font: "Libertinus Serif", size: 11pt, fill: rgb("#2a2622"), ligatures: false)
#set par(spacing: 0.8em)

#let title(words) = block(below: 3mm, text(size: 13pt, weight: "bold", words))
#let small(words) = text(size: 9pt, fill: quiet, words)
#let fitted(file, alt) = image(file, alt: alt, width: 100%, height: 100%, fit: "contain")

// The two pictures take what the texts leave, side by side or one above the other.
#let pair = layout(room => {
  let beside = calc.min((room.width - 4mm) / 2, (room.height - 7mm) * data.aspect)
  let above = calc.min(room.width, (room.height - 18mm) / 2 * data.aspect)
  let width = calc.max(beside, above)
  let pane(file, words) = stack(
    block(height: 7mm, title(words)),
    block(width: width, height: width / data.aspect, fitted(file, words)),
  )
  block(width: 100%, height: room.height, align(center + horizon, grid(
    columns: (width,) * if beside >= above { 2 } else { 1 },
    gutter: 4mm,
    align: left + top,
    pane("before.jpg", "Before"),
    pane("after.jpg", "After"),
  )))
})

#let face(one) = grid(
  columns: (38mm, 1fr),
  gutter: 3mm,
  align: horizon,
  image(one.file, alt: "A face, before and after", width: 38mm),
  [#text(weight: "bold", fill: tones.at(one.tone), one.label) \ #text(size: 9.5pt, one.advice)],
)

#block(height: 100%, grid(
  columns: 100%,
  rows: (auto, 1fr, auto, auto),
  row-gutter: 5mm,
  {
    // A long name with no spaces would run off the page.
    show regex("\S{30,}"): word => word.text.clusters().map(box).join()
    par(text(size: if data.name.clusters().len() > 50 { 12pt } else { 20pt }, data.name))
    if data.caption != "" { par(data.caption) }
    if data.lacking != "" { par(small(data.lacking)) }
  },
  pair,
  grid(
    columns: (1fr, 1fr),
    gutter: 4mm,
    {
      title("What was done")
      pad(right: 4mm, list(..data.done))
      for one in data.faces { block(above: 3mm, face(one)) }
      if data.more != "" { par(small(data.more)) }
    },
    {
      title("Where the result is a guess")
      if data.guessed {
        image("guess.jpg", alt: "A map of the guesses", width: calc.min(87mm, 80mm * data.aspect))
      }
      par(small(data.key))
    },
  ),
  { line(length: 100%, stroke: 0.4pt + quiet); small(data.footer) },
))
