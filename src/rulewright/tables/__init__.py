"""From files to frames.

`opening` tells a file's format, whose module makes a `grid` of its cells; `layout` finds the table among them, and
`columns` gives each column its meaning. Then `reading` makes one frame, or `rows` makes blocks for an existing model.
"""
