"""The candidates. Each gives a `read(path, frames)` that returns resized RGB, as THWC on the device."""

import threading

import torch

import isolated_decode as iso

SIZE = (224, 224)
BATCH = 16  # So that a peer never holds a whole video at full size.


def ours(device, threads, sandbox, decode_on=None, reuses=False):
    decode_on = decode_on or device
    client = iso.Client(threads, threads=1, sandbox=sandbox, reuse_gpu_decoders=reuses).start(
        device=decode_on
    )

    def read(path, frames):
        clip = client.read(path, frames, size=SIZE, device=decode_on, output="torch")
        if clip.fallback_reason:
            raise RuntimeError(f"fell back to software: {clip.fallback_reason}")
        return clip.data.to(device)

    return read


def software(*arguments):
    return ours(*arguments, decode_on="cpu")


def ours_reusing(*arguments):
    return ours(*arguments, reuses=True)


def torchcodec(device, *_):
    from torchcodec.decoders import VideoDecoder, set_cuda_backend

    def read(path, frames):
        # This backend caches decoders. 1.0 calls it "nvdec", but older releases know only this name.
        with set_cuda_backend("beta"):
            # Approximate seeking saves a pass over the file, and is exact at a constant frame rate.
            decoder = VideoDecoder(path, device=device, seek_mode="approximate")
        data = torch.cat([_resized(decoder.get_frames_at(batch).data) for batch in _batches(frames)])
        if fallback := getattr(decoder, "cpu_fallback", None):
            raise RuntimeError(str(fallback))
        return data

    return read


def pynvvideocodec(*_):
    import PyNvVideoCodec as nvc

    own = threading.local()

    def read(path, frames):
        if hasattr(own, "decoder"):
            own.decoder.reconfigure_decoder(path)  # Its cache belongs to the decoder.
        else:
            # On torch's stream, so that its buffers are not reused before they are copied.
            stream, rgb = torch.cuda.current_stream().cuda_stream, nvc.OutputColorType.RGB
            own.decoder = nvc.SimpleDecoder(path, cuda_stream=stream, output_color_type=rgb)
        if frames == list(range(len(frames))):
            batches = (own.decoder.get_batch_frames(len(batch)) for batch in _batches(frames))
        else:
            batches = map(own.decoder.get_batch_frames_by_index, _batches(frames))
        stacks = (torch.stack([torch.from_dlpack(frame) for frame in batch]) for batch in batches)
        return torch.cat([_resized(stack.movedim(-1, 1)) for stack in stacks])

    return read


def _batches(frames):
    return (frames[start : start + BATCH] for start in range(0, len(frames), BATCH))


def _resized(frames):
    """From TCHW, with antialiasing like ours. On a GPU, torch cannot resize bytes."""
    frames = frames.half() if frames.is_cuda else frames
    frames = torch.nn.functional.interpolate(frames, SIZE, mode="bilinear", antialias=True)
    return frames.round().byte().movedim(1, -1)


OURS, SOFTWARE = "ours", "software"
PEERS = {"torchcodec": torchcodec, "PyNvVideoCodec": pynvvideocodec}
READERS = {SOFTWARE: software, OURS: ours, "ours, reusing": ours_reusing, **PEERS}
