"""The commands, and the only code that prints.

A command's own file declares its options and loads no numerical library, so that help is quick. The files that start
with its name hold its heavier parts.
"""
