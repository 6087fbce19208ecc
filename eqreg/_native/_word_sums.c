/* The two sums of a checksum, as _words and _sum_run in _arrays/digests.py give them. */

enum { LINE = 256, LANES = 2, LIMBS = 4 };

typedef union {
    int16_t words[LINE];
    int32_t floats[LINE / 2];
} Line;

#if defined(__x86_64__) && defined(__GLIBC__)
#define WIDEST_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define WIDEST_VECTORS
#endif

static uint64_t
splitmix(uint64_t number)
{
    uint64_t state = (number + 1) * 0x9E3779B97F4A7C15u;
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9u;
    state = (state ^ state >> 27) * 0x94D049BB133111EBu;
    return state ^ state >> 31;
}

/* A column's key comes as four signed bytes, so that no sum overflows 32 bits, and compilers use
 * the instruction that multiplies and adds pairs of words. */
WIDEST_VECTORS static int64_t
sum_line(const int16_t *words, const int16_t (*limbs)[LINE])
{
    int32_t a = 0, b = 0, c = 0, d = 0;
    for (int column = 0; column < LINE; column++) {
        a += words[column] * limbs[0][column];
        b += words[column] * limbs[1][column];
        c += words[column] * limbs[2][column];
        d += words[column] * limbs[3][column];
    }
    return a + 256 * (b + 256 * (c + 256 * (int64_t)d));
}

/* Leave one zero and one NaN. */
WIDEST_VECTORS static void
make_canonical(Line *line)
{
    for (int index = 0; index < LINE / 2; index++) {
        int32_t bits = line->floats[index], size = bits & 0x7FFFFFFF;
        line->floats[index] = size > 0x7F800000 ? 0x7FC00000 : bits & -(size != 0);
    }
}

/* sum_floats(values, start, limbs): sum a buffer of float32 that begins at a position. */
static PyObject *
sum_floats(PyObject *Py_UNUSED(module), PyObject *args)
{
    Py_buffer words, keys;
    unsigned long long start, sums[LANES] = {0};
    int16_t limbs[LANES][LIMBS][LINE] = {0};
    Line line;
    if (!PyArg_ParseTuple(args, "y*Ky*", &words, &start, &keys)) {
        return NULL;
    }
    start *= 2; /* From here on, it counts words. */
    memcpy(limbs, keys.buf, Py_MIN(sizeof limbs, (size_t)keys.len));
    Py_BEGIN_ALLOW_THREADS
    for (size_t done = 0, size = words.len / 2, count; done < size; done += count) {
        size_t first = (start + done) % LINE;
        count = Py_MIN(LINE - first, size - done);
        if (count < LINE) {
            memset(&line, 0, sizeof line);
        }
        memcpy(line.words + first, (const char *)words.buf + 2 * done, 2 * count);
        make_canonical(&line);
        for (int lane = 0; lane < LANES; lane++) {
            uint64_t key = splitmix(4 * ((start + done) / LINE) + 2 + lane);
            sums[lane] += key * (uint64_t)sum_line(line.words, limbs[lane]);
        }
    }
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&words);
    PyBuffer_Release(&keys);
    return Py_BuildValue("KK", sums[0], sums[1]);
}
