"""One module for each library whose decoding the drop-ins do not cover. No name here is public.

`compat.install()` sees to it that `hooks.isolate` is called as each of them is imported.
"""
