"""A server that turns uploaded videos into frames, sampled and sized as Qwen-VL wants them.

Usage: pip install fastapi uvicorn; uvicorn examples.serve:app
       curl --data-binary @talk.mp4 --output frames http://127.0.0.1:8000/frames

The answer is a line of JSON, followed by the frames' RGB bytes.
"""

import asyncio
import contextlib
import io
import json
import os

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse, StreamingResponse
from starlette.requests import ClientDisconnect

import isolated_decode as iso

WORKERS = len(os.sched_getaffinity(0))
PLACES = 2 * WORKERS  # Requests that may be in the server at once, from upload to answer.
MAX_UPLOAD = 100 << 20
MAX_SECONDS = 60  # For which one request may keep its place.

# The defaults of qwen-vl-utils. A token covers a square of PATCH pixels in two frames.
PATCH = 28  # 32 for Qwen3-VL.
FPS, MIN_FRAMES, MAX_FRAMES = 2, 4, 768
MIN_TOKENS, MAX_TOKENS, TOKENS_PER_VIDEO = 128, 768, 0.9 * 128_000


def frame_count(info):
    wanted = info.num_frames / info.fps * FPS if info.fps else 0
    return int(min(max(wanted, MIN_FRAMES), MAX_FRAMES, info.num_frames)) // 2 * 2


def qwen_frames(video):
    info = video.info
    if len(video) < 2 or max(info.height, info.width) > 200 * min(info.height, info.width):
        raise iso.VideoError("Qwen-VL needs two frames or more, and an aspect ratio of at most 200")
    return iso.Uniform(frame_count(info))(video)


def qwen_size(info):
    """Return the size in whole patches that is nearest to the video's own, within the budget of tokens."""
    most = min(MAX_TOKENS, TOKENS_PER_VIDEO / (frame_count(info) / 2))
    return iso.Fit(min_pixels=MIN_TOKENS * PATCH**2, max_pixels=int(most * PATCH**2), multiple_of=PATCH)


# Each upload gets a worker of its own, so one that takes a worker over sees no other.
clients = iso.FreshClients(
    iso.Client(threads=1, limits=iso.Limits(timeout=30, memory="2GiB")), spares=WORKERS
)
places, decoding = asyncio.Semaphore(PLACES), asyncio.Semaphore(WORKERS)


@contextlib.asynccontextmanager
async def lifespan(app):
    with clients.start():
        yield


def answer(status, headers=None):
    async def handler(request, error):
        return JSONResponse({"detail": str(error) or type(error).__name__}, status, headers)

    return handler


bad_video, try_again = answer(422), answer(503, {"Retry-After": "1"})


async def worker_lost(request, error):
    """A video that outgrows the memory limit would do so again. Any other trouble of the machine may pass."""
    may_pass = error.blame == "machine" and not isinstance(error, iso.WorkerMemoryError)
    return await (try_again if may_pass else bad_video)(request, error)


app = FastAPI(lifespan=lifespan)
app.add_exception_handler(iso.VideoError, bad_video)
app.add_exception_handler(iso.WorkerError, worker_lost)
app.add_exception_handler(iso.OverloadedError, try_again)
app.add_exception_handler(TimeoutError, answer(408))
app.add_exception_handler(ClientDisconnect, answer(400))


async def take_a_place():
    """Refuse before the upload is read. The client's own limits could act only once it is in memory."""
    if places.locked():
        raise iso.OverloadedError("the server is full")
    async with places, asyncio.timeout(MAX_SECONDS):
        yield


async def upload(request):
    content = io.BytesIO()
    async for part in request.stream():
        if content.tell() + len(part) > MAX_UPLOAD:
            raise HTTPException(413, f"an upload may have at most {MAX_UPLOAD} bytes")
        content.write(part)
    return content.getvalue()


async def parts_of(clip):
    """One frame at a time, so that a slow receiver does not make the server copy them all."""
    head = {"shape": clip.data.shape, "indices": clip.indices.tolist(), "times": clip.timestamps.tolist()}
    yield json.dumps(head) + "\n"
    for frame in clip.data:
        yield frame.tobytes()


# Not an UploadFile, since FastAPI receives all of one before it runs a dependency.
@app.post("/frames", dependencies=[Depends(take_a_place)])
async def frames(request: Request):
    content = await upload(request)
    async with decoding:
        with clients.take() as client:
            clip = await client.aread(content, qwen_frames, size=qwen_size, interpolation="bicubic")
    return StreamingResponse(parts_of(clip), media_type="application/octet-stream")
