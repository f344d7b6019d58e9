"""Ours beside the peers. Run with `make bench`.

The method:

- Every library runs on one thread. The benchmark and our worker are pinned to the same core, so the worker's
  time counts.
- Unless a row says that the file is open, each read gets it under a new name and with a new modification
  time, so that no library remembers it. A read returns one array of RGB frames.
- A time is the median of at least three rounds, and a speed-up is the median of the ratios within each round.
  After a quarter of a row's time, only the best three peers go on, and none that is 25% behind the best.
- Each result is dropped before the next read, so our client reuses its memory. Where fresh pages are costly,
  as on a virtual machine, that favours us in the rows that read every frame.
- The first round's frames are checked against a start-to-end decode. Ours must match bit for bit unless they
  are resized, and all others must be similar. Where no peer is right, the wrong ones set the time to beat.
- Unless a row says otherwise, a file lasts 10 s at 30 fps, and x264 and x265 have their default settings.
  Longer files repeat the footage. The rows with a stride read from three starting places.
"""
