#!/bin/sh
# Builds .venv-peers, with the real peers and their clients, for tests and benchmarks: about 14 GB.
# Needs micromamba, for FFmpeg and for Python 3.12.
set -eu
cd "$(dirname "$0")/../.."
VENV=${VENV:-.venv-peers}

test -x "$VENV/bin/pip" || "${PYTHON:-python3}" -m venv "$VENV"
pip() { "$VENV/bin/pip" install --quiet --no-compile "$@"; }

pip --editable '.[remote]' pytest pytest-timeout psutil matplotlib \
    torch==2.16.0 torchvision==0.29.2 torchcodec==1.0.0 decord==0.6.0 \
    qwen-vl-utils==0.0.14 transformers==5.27.1 datasets==5.2.0 accelerate iopath fastapi \
    aiohttp blake3 cachetools cbor2 cloudpickle einops ijson 'mistral_common[image]' msgspec openai \
    opencv-python-headless orjson oss-harmony prometheus_client py-cpuinfo pybase64 pyzmq uvloop
# vLLM's loaders need the last two lines above, and none of its gigabytes of GPU kernels.
pip --no-deps pytorchvideo==0.1.5 vllm==0.36.0 sglang==1.0.1

# The last torchvision that read video. That part is pure Python; the rest needs an older torch.
pip --no-deps --upgrade --target "$VENV/old" torchvision==0.25.0
rm -f "$VENV"/old/torchvision/*.so

# The benchmarks' decord2 has the same module name as decord.
pip --no-deps --upgrade --target "$VENV/decord2" decord2==3.4.0

# torchcodec brings no FFmpeg. It gets the major version that the av wheel has.
test -d "$VENV/ffmpeg/lib" || micromamba create --yes --quiet --prefix "$PWD/$VENV/ffmpeg" -c conda-forge ffmpeg=8

# LeRobot and av 19 need Python 3.12, and LeRobot a torch below 2.16. One plain command must resolve
# LeRobot and this library together.
if ! test -x "$VENV/robots/bin/pip"; then
    micromamba create --yes --quiet --prefix "$PWD/$VENV/python3.12" -c conda-forge python=3.12
    "$VENV/python3.12/bin/python" -m venv "$VENV/robots"
fi
robots_pip() { "$VENV/robots/bin/pip" install --quiet --no-compile "$@"; }
robots_pip --editable '.[remote]' 'lerobot[dataset]==0.7.1' torch==2.15.0 torchvision==0.29.2 \
    hypothesis psutil pytest pytest-timeout pytest-xdist
robots_pip --no-deps --upgrade --target "$VENV/av-reference" 'av>=18.1.1,<19'
robots_pip --no-deps --upgrade --target "$VENV/av-newest" 'av>=19,<20'

cat > "$VENV/bin/python-with-ffmpeg" <<'SCRIPT'
#!/bin/sh
bin=$(cd "$(dirname "$0")" && pwd)
# The packages come without bytecode, and each process would take ten seconds to compile torch.
unset PYTHONDONTWRITEBYTECODE
LD_LIBRARY_PATH="$bin/../ffmpeg/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" exec "$bin/python" "$@"
SCRIPT
chmod +x "$VENV/bin/python-with-ffmpeg"
