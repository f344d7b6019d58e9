/* A stand-in for libcuda.so.1 and libnvcuvid.so.1, enough to drive FFmpeg's real NVDEC path.
 *
 * "Device" memory is host memory. It decodes nothing: a picture's luma is 16 + (stamp + x + 2y) % 200, where
 * the stamp is a hash of the picture's bitstream and of H.264's parameter sets. Its chroma is neutral, or with
 * CUDA_STAND_IN_COLOUR a gradient. Padding is 255.
 * Only the pictures of the start-up test come out right: `known_pictures` has them, decoded in advance.
 * The structs are the leading fields of those in NVIDIA's cuda.h and cuviddec.h.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    OK = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, OPERATING_SYSTEM = 304,
    ILLEGAL_ADDRESS = 700, MPS_CONNECTION_FAILED = 805
};
enum {
    NO_FAULT, ABORT, FAIL, RUN_OUT_OF_MEMORY, FAIL_TO_DOWNLOAD, REFUSE_TO_DOWNLOAD, FAIL_TO_SYNCHRONISE,
    FAIL_TO_ALLOCATE, HANG, LACK_NVDEC, DECLINE, DECODE_WRONGLY, REFUSE_CONTEXT
};
enum { HOST_MEMORY = 1, CODEC_H264 = 4, CODEC_AV1 = 11, SMALLEST_SIDE = 100, SURFACES = 64, KNOWN_SIDE = 256 };

int stand_in_fault, stand_in_device;
_Atomic int stand_in_contexts, stand_in_pictures, stand_in_decoders, stand_in_alive, stand_in_most_at_once;
static _Thread_local int depth_of_contexts, is_downloading;
static _Atomic int users, at_once;
static unsigned flags;

/* A worker inherits the variables whose names start with CUDA_. */
static int setting(const char *name) { return getenv(name) ? atoi(getenv(name)) : 0; }

static int cannot_open(const char *name, int mode) { return getenv(name) && close(open(getenv(name), mode)); }

int cuInit(unsigned in) {
    static int is_started;
    if (!is_started++) stand_in_fault = setting("CUDA_STAND_IN_FAULT");
    if (cannot_open("CUDA_STAND_IN_READS", O_RDONLY)) return OPERATING_SYSTEM;
    return cannot_open("CUDA_STAND_IN_MPS", O_RDWR) ? MPS_CONNECTION_FAILED : OK;
}

int cuDeviceGetCount(int *count) { *count = 1 + setting("CUDA_STAND_IN_MORE_DEVICES"); return OK; }
int cuDeviceGet(int *device, int ordinal) { *device = stand_in_device = ordinal; return OK; }
int cuDeviceGetAttribute(int *value, int attribute, int device) { *value = 512; return OK; }
int cuDevicePrimaryCtxGetState(int device, unsigned *out, int *active) { *out = flags; *active = users > 0; return OK; }
int cuDevicePrimaryCtxSetFlags(int device, unsigned in) { flags = in; return OK; }
int cuDevicePrimaryCtxRetain(void **context, int device) {
    if (stand_in_fault == REFUSE_CONTEXT) return INVALID_VALUE;
    stand_in_contexts += !users++;
    *context = &users;
    return OK;
}
int cuDevicePrimaryCtxRelease(int device) { users--; return OK; }
int cuCtxCreate_v2(void **context, unsigned in, int device) { stand_in_contexts++; *context = &users; return OK; }
int cuCtxPushCurrent_v2(void *context) { depth_of_contexts++; return context == &users ? OK : INVALID_VALUE; }
int cuCtxPopCurrent_v2(void **context) { depth_of_contexts--; return OK; }
int cuMemGetInfo_v2(size_t *free, size_t *total) { *free = *total = (size_t)setting("CUDA_STAND_IN_GIB") << 30; return OK; }
int cuMemFree_v2(void *memory) { free(memory); return OK; }

int cuMemAlloc_v2(void **memory, size_t size) {
    return stand_in_fault != FAIL_TO_ALLOCATE && (*memory = malloc(size)) ? OK : OUT_OF_MEMORY;
}

int cuGetErrorName(int error, const char **name) {
#define NAME(code) case code: *name = "CUDA_ERROR_" #code; return OK
    switch (error) {
        NAME(INVALID_VALUE);
        NAME(OUT_OF_MEMORY);
        NAME(NO_DEVICE);
        NAME(OPERATING_SYSTEM);
        NAME(ILLEGAL_ADDRESS);
        NAME(MPS_CONNECTION_FAILED);
    }
    return INVALID_VALUE;
}
int cuGetErrorString(int error, const char **text) { *text = "from the stand-in"; return OK; }

struct Side { size_t x, y; int type; char *host, *device; void *array; size_t pitch; };
struct Copy { struct Side from, to; size_t width, height; };

static char *row(const struct Side *side, size_t y) {
    return (side->type == HOST_MEMORY ? side->host : side->device) + (side->y + y) * side->pitch + side->x;
}

int cuMemcpy2DAsync_v2(const struct Copy *copy, void *stream) {
    is_downloading = copy->to.type == HOST_MEMORY;
    if (is_downloading && stand_in_fault == FAIL_TO_DOWNLOAD) return ILLEGAL_ADDRESS;
    if (is_downloading && stand_in_fault == REFUSE_TO_DOWNLOAD) return INVALID_VALUE;
    for (size_t y = 0; y < copy->height; y++) memcpy(row(&copy->to, y), row(&copy->from, y), copy->width);
    return OK;
}

int cuStreamSynchronize(void *stream) {
    return is_downloading && stand_in_fault == FAIL_TO_SYNCHRONISE ? ILLEGAL_ADDRESS : OK;
}

struct Capabilities {
    int codec, chroma;
    unsigned extra_bits, reserved[3];
    uint8_t supported, engines;
    uint16_t formats;
    unsigned widest, tallest, macroblocks;
    uint16_t narrowest, shortest;
};

int cuvidGetDecoderCaps(struct Capabilities *asked) {
    if (!depth_of_contexts) return INVALID_VALUE;
    if (stand_in_fault == LACK_NVDEC) return NO_DEVICE;
    int has_codec = asked->codec != CODEC_AV1 || setting("CUDA_STAND_IN_HAS_AV1");
    int has_depth = !asked->extra_bits || setting("CUDA_STAND_IN_HAS_10_BITS");
    asked->supported = has_codec && has_depth && stand_in_fault != DECLINE;
    asked->formats = 0xffff;
    asked->widest = asked->tallest = 4096;
    asked->macroblocks = 65536;
    asked->narrowest = asked->shortest = asked->codec == CODEC_AV1 ? 16 : SMALLEST_SIDE;
    return OK;
}

struct Decoder { size_t width, height, sample_bytes, pitch; int codec; unsigned stamps[SURFACES]; const uint8_t *known[SURFACES]; uint8_t *surface; };
struct Format { unsigned long width, height, surfaces; int codec, chroma; unsigned long flags, extra_bits; };
struct Picture {
    int width, height, surface, field, bottom, second;
    unsigned size;
    const uint8_t *bitstream;
    unsigned slices;
    const unsigned *offsets;
    int is_reference, is_intra, reserved[30], h264_parameter_sets[22];
};

struct Known { uint8_t packet_end[16], nv12[KNOWN_SIDE * KNOWN_SIDE * 3 / 2]; };
__attribute__((visibility("hidden"))) extern const struct Known known_pictures[], known_pictures_end[];

static const uint8_t *known_pixels(const struct Picture *picture) {
    size_t size = sizeof known_pictures->packet_end;
    for (const struct Known *known = known_pictures; known < known_pictures_end; known++)
        if (picture->size >= size && !memcmp(known->packet_end, picture->bitstream + picture->size - size, size))
            return known->nv12;
    return NULL;
}

int cuvidCreateDecoder(struct Decoder **out, const struct Format *format) {
    if (stand_in_fault == RUN_OUT_OF_MEMORY) return OUT_OF_MEMORY;
    if (setting("CUDA_STAND_IN_SETS_PRIORITY") && setpriority(PRIO_PROCESS, 0, 19)) return OPERATING_SYSTEM;
    struct Decoder *decoder = *out = calloc(1, sizeof *decoder);
    size_t bytes = format->extra_bits ? 2 : 1;
    *decoder = (struct Decoder){format->width, format->height, bytes, bytes * format->width / 256 * 256 + 512, format->codec};
    stand_in_decoders++, stand_in_alive++;
    decoder->surface = malloc(decoder->pitch * (2 * decoder->height + 2));
    return OK;
}

int cuvidDestroyDecoder(struct Decoder *decoder) { stand_in_alive--; free(decoder->surface); free(decoder); return OK; }

int cuvidDecodePicture(struct Decoder *decoder, const struct Picture *picture) {
    if (stand_in_fault == ABORT) abort();
    while (stand_in_fault == HANG) sleep(1);
    if (stand_in_fault == FAIL) return ILLEGAL_ADDRESS;
    if ((decoder->known[picture->surface] = known_pixels(picture))) return OK;
    unsigned stamp = 0;
    for (unsigned at = 0; at < picture->size; at++) stamp = stamp * 31 + picture->bitstream[at];
    for (int at = 0; decoder->codec == CODEC_H264 && at < 22; at++) stamp = stamp * 31 + picture->h264_parameter_sets[at];
    if (++at_once > stand_in_most_at_once) stand_in_most_at_once = at_once;
    if (setting("CUDA_STAND_IN_MICROSECONDS")) usleep(setting("CUDA_STAND_IN_MICROSECONDS"));
    at_once--;
    decoder->stamps[picture->surface] = stamp % 199;
    stand_in_pictures++;
    return OK;
}

int cuvidMapVideoFrame64(struct Decoder *decoder, int surface, uint8_t **memory, unsigned *pitch, void *options) {
    int has_colour = setting("CUDA_STAND_IN_COLOUR");
    memset(decoder->surface, 255, decoder->pitch * (2 * decoder->height + 2));
    for (size_t y = 0; y < 2 * decoder->height; y++)
        for (size_t x = 0; x < decoder->width + (y >= decoder->height && decoder->width % 2); x++) {
            uint8_t *sample = decoder->surface + y * decoder->pitch + x * decoder->sample_bytes;
            sample[0] = 0;
            sample[decoder->sample_bytes - 1] =
                y < decoder->height ? 16 + (decoder->stamps[surface] + x + 2 * y) % 200
                : !has_colour       ? 128
                : x % 2             ? 160 + x / 16
                                    : 64 + (y - decoder->height) / 4;
        }
    if (decoder->known[surface])
        for (size_t y = 0; y < KNOWN_SIDE * 3 / 2; y++)
            memcpy(decoder->surface + y * decoder->pitch, decoder->known[surface] + y * KNOWN_SIDE, KNOWN_SIDE);
    if (stand_in_fault == DECODE_WRONGLY) decoder->surface[(decoder->height * 3 / 2 - 1) * decoder->pitch] ^= 1;
    *memory = decoder->surface;
    *pitch = decoder->pitch;
    return OK;
}
