/* Confirms that two nests of built-in values and NumPy arrays are identical, or gives up.
 *
 * It never says "different": what it gives up on goes to the walk. Each attempt is small, which
 * keeps this file free of a memo. A large nest, a cycle and a shared graph all exhaust the
 * attempt, so the walk opens them, remembers them, and comes back here for their children.
 *
 * Where patterns, masks or renamed keys are about, an attempt follows a guide, and gives up where
 * that ends. FastPaths in _walk/fast_paths.py writes the guides, and says what they hold.
 *
 * A finalizer or another thread may change a container at any time. So each item is owned while it
 * is read, and each length is read again before it is used.
 */

#define PY_SSIZE_T_CLEAN
#include <Python.h>

/* Only the layout of an array is used, so importing this module does not import NumPy. */
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <numpy/ndarraytypes.h>

#if NPY_ABI_VERSION >> 24 != 2
#error "Only the arrays of NumPy 2 are known to have this layout"
#endif

#ifndef Py_BEGIN_CRITICAL_SECTION2 /* Before Python 3.13, the GIL is the only lock. */
#define Py_BEGIN_CRITICAL_SECTION2(a, b) {
#define Py_END_CRITICAL_SECTION2() }
#endif

enum {
    MAX_DEPTH = 32,
    MAX_STEPS = 1024, /* Some microseconds, as the walk needs to open a few containers. */
    BYTES_PER_STEP = 256,
    MAX_STEPS_IN_A_CALL = 1 << 16, /* Then Python handles signals, and lets other threads run. */
    MAX_ARRAY_BYTES = 1 << 22, /* The walk scans larger ones in blocks, and on several threads. */
};

typedef enum { FAILED = -1, GAVE_UP = 0, CONFIRMED = 1 } Answer;

#define ANYWHERE Py_True /* The guide to a place that may be entered at will. */
#define IGNORED Py_None
enum { BY_KEY, ANY_ROW, ARRAY_SHAPE }; /* The items of any other guide. */

typedef struct Attempt {
    Answer (*judge)(struct Attempt *, PyObject *, PyObject *); /* Is asked about each child. */
    PyObject *guide;          /* That of the current place. */
    PyObject *array_class;    /* numpy.ndarray, or None if its comparator may be anybody's. */
    PyObject *number_classes; /* A tuple of NumPy's scalar classes, for which == is enough. */
    PyObject *doubts;         /* A list for the containers that were given up on, or NULL. */
    Py_ssize_t steps;
    int depth;
    int has_number; /* The search for floats has met one that is not NaN. */
} Attempt;

/* Guides. Only the walk that waits for this attempt changes them, so they are borrowed. */

/* Give the guide to a child, or NULL if there is none. The lookup runs no user's code. */
static inline PyObject *
guide_under(PyObject *guide, PyObject *key)
{
    if (guide == ANYWHERE) {
        return guide;
    }
    if (PyLong_CheckExact(key) && PyList_GET_ITEM(guide, ANY_ROW) != Py_False) {
        return PyList_GET_ITEM(guide, ANY_ROW);
    }
    int is_name = PyUnicode_CheckExact(key) || PyLong_CheckExact(key);
    return is_name ? PyDict_GetItemWithError(PyList_GET_ITEM(guide, BY_KEY), key) : NULL;
}

/* Tell whether an array of this shape begins with the axes that the guide asks for. */
static int
fits_guide(PyObject *guide, int rank, const npy_intp *shape)
{
    if (guide == ANYWHERE) {
        return 1;
    }
    PyObject *axes = PyList_GET_ITEM(guide, ARRAY_SHAPE);
    if (axes == Py_None || PyTuple_GET_SIZE(axes) > rank) {
        return 0;
    }
    for (int axis = 0; axis < PyTuple_GET_SIZE(axes); axis++) {
        if (PyLong_AsSsize_t(PyTuple_GET_ITEM(axes, axis)) != shape[axis]) {
            return 0;
        }
    }
    return 1;
}

/* Leaves */

static inline Answer
confirm_by_operator(PyObject *a, PyObject *b)
{
    PyObject *result = Py_TYPE(a)->tp_richcompare(a, b, Py_EQ);
    if (result == NULL) {
        return FAILED;
    }
    Answer answer = result == Py_True ? CONFIRMED : PyObject_IsTrue(result);
    Py_DECREF(result);
    return answer;
}

static inline Answer
confirm_floats(double a, double b)
{
    return a == b || (isnan(a) && isnan(b));
}

/* What would exhaust the attempt is not read inside a container, since the walk would open that
 * container and read it again. */
static inline Answer
confirm_memory(Attempt *attempt, const void *a, const void *b, Py_ssize_t size)
{
    attempt->steps += size / BYTES_PER_STEP;
    if (attempt->steps > MAX_STEPS && attempt->depth > 0) {
        return GAVE_UP;
    }
    return size == 0 || a == b || memcmp(a, b, size) == 0;
}

/* A compact string is stored in the narrowest width that fits, so equal text has equal bytes. */
static inline Answer
confirm_text(Attempt *attempt, PyObject *a, PyObject *b)
{
    if (!PyUnicode_IS_COMPACT(a) || !PyUnicode_IS_COMPACT(b)) {
        return GAVE_UP;
    }
    Py_ssize_t length = PyUnicode_GET_LENGTH(a), width = PyUnicode_KIND(a);
    return PyUnicode_GET_LENGTH(b) == length && PyUnicode_KIND(b) == width &&
           confirm_memory(attempt, PyUnicode_DATA(a), PyUnicode_DATA(b), length * width);
}

static Answer
confirm_arrays(Attempt *attempt, PyArrayObject *a, PyArrayObject *b)
{
    /* Comparing dtypes may run a finalizer that resizes an array, so it comes first. */
    PyObject *ours = Py_NewRef(PyArray_DESCR(a)), *theirs = Py_NewRef(PyArray_DESCR(b));
    Answer same_dtype = PyObject_RichCompareBool(ours, theirs, Py_EQ);
    Py_DECREF(ours);
    Py_DECREF(theirs);
    if (same_dtype != CONFIRMED) {
        return same_dtype;
    }
    int orders = NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_F_CONTIGUOUS;
    npy_intp size = PyArray_DESCR(a)->elsize;
    if (!PyTypeNum_ISNUMBER(PyArray_TYPE(a)) || PyArray_DESCR(b)->elsize != size ||
        PyArray_NDIM(a) != PyArray_NDIM(b) || !(PyArray_FLAGS(a) & PyArray_FLAGS(b) & orders)) {
        return GAVE_UP;
    }
    for (int axis = 0; axis < PyArray_NDIM(a); axis++) {
        if (PyArray_DIM(a, axis) != PyArray_DIM(b, axis)) {
            return GAVE_UP;
        }
        size *= PyArray_DIM(a, axis);
    }
    return size <= MAX_ARRAY_BYTES &&
           fits_guide(attempt->guide, PyArray_NDIM(a), PyArray_DIMS(a)) &&
           confirm_memory(attempt, PyArray_DATA(a), PyArray_DATA(b), size);
}

static int
is_among(PyTypeObject *cls, PyObject *classes)
{
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(classes); index++) {
        if (PyTuple_GET_ITEM(classes, index) == (PyObject *)cls) {
            return 1;
        }
    }
    return 0;
}

/* Containers */

/* Confirm two children under their own guide, and let go of them. */
static inline Answer
confirm_children(Attempt *attempt, PyObject *guide, PyObject *a, PyObject *b)
{
    Answer answer;
    if (++attempt->steps > MAX_STEPS || guide == NULL) {
        answer = GAVE_UP;
    }
    else if (guide == IGNORED) {
        answer = CONFIRMED;
    }
    else if (PyUnicode_CheckExact(a) && PyUnicode_CheckExact(b)) {
        /* Either judge would say the same of text, which is common enough to spare the call. */
        answer = a == b || confirm_text(attempt, a, b);
    }
    else {
        PyObject *outer = attempt->guide;
        attempt->guide = guide;
        answer = attempt->judge(attempt, a, b);
        attempt->guide = outer;
    }
    Py_DECREF(a);
    Py_DECREF(b);
    return answer;
}

static Answer
confirm_sequences(Attempt *attempt, PyObject *a, PyObject *b)
{
    PyObject *outer = attempt->guide;
    PyObject *any_row = outer == ANYWHERE ? outer : PyList_GET_ITEM(outer, ANY_ROW);
    for (Py_ssize_t index = 0;; index++) {
        PyObject *x = NULL, *y = NULL, *guide = any_row;
        if (guide == Py_False) {
            PyObject *key = PyLong_FromSsize_t(index);
            if (key == NULL) {
                return FAILED;
            }
            guide = guide_under(outer, key);
            Py_DECREF(key);
        }
        int same_length;
        Py_BEGIN_CRITICAL_SECTION2(a, b);
        same_length = Py_SIZE(a) == Py_SIZE(b);
        if (same_length && index < Py_SIZE(a)) {
            x = Py_NewRef(PySequence_Fast_GET_ITEM(a, index));
            y = Py_NewRef(PySequence_Fast_GET_ITEM(b, index));
        }
        Py_END_CRITICAL_SECTION2();
        if (x == NULL) {
            return same_length;
        }
        Answer answer = confirm_children(attempt, guide, x, y);
        if (answer != CONFIRMED) {
            return answer;
        }
    }
}

/* Keys of other classes have rules of their own: which of two NaNs pairs with which, for one. */
static inline Answer
confirm_keys(PyObject *a, PyObject *b)
{
    if (a == b) {
        return CONFIRMED;
    }
    int is_name = PyUnicode_CheckExact(a) || PyLong_CheckExact(a);
    return is_name && Py_TYPE(a) == Py_TYPE(b) ? confirm_by_operator(a, b) : GAVE_UP;
}

/* The keys must come in the same order, since a lookup could call the __eq__ of any key. */
static Answer
confirm_dicts(Attempt *attempt, PyObject *a, PyObject *b)
{
    Py_ssize_t length = PyDict_GET_SIZE(a), ours = 0, theirs = 0;
    for (Py_ssize_t index = 0;; index++) {
        PyObject *key, *twin, *x = NULL, *y = NULL, *guide = NULL;
        Answer answer;
        Py_BEGIN_CRITICAL_SECTION2(a, b);
        answer = PyDict_GET_SIZE(a) == length && PyDict_GET_SIZE(b) == length;
        if (answer == CONFIRMED && index < length) {
            int has_more = PyDict_Next(a, &ours, &key, &x) && PyDict_Next(b, &theirs, &twin, &y);
            answer = has_more ? confirm_keys(key, twin) : GAVE_UP;
            if (answer == CONFIRMED) {
                guide = guide_under(attempt->guide, key);
                Py_INCREF(x);
                Py_INCREF(y);
            }
        }
        Py_END_CRITICAL_SECTION2();
        if (answer != CONFIRMED || index == length) {
            return answer;
        }
        if ((answer = confirm_children(attempt, guide, x, y)) != CONFIRMED) {
            return answer;
        }
    }
}

static Answer
confirm_containers(Attempt *attempt, PyObject *a, PyObject *b)
{
    if (attempt->depth == MAX_DEPTH) {
        return GAVE_UP;
    }
    attempt->depth++;
    Answer answer =
        PyDict_CheckExact(a) ? confirm_dicts(attempt, a, b) : confirm_sequences(attempt, a, b);
    attempt->depth--;
    if (answer == GAVE_UP && attempt->depth > 0 && attempt->doubts != NULL) {
        return PyList_Append(attempt->doubts, a) < 0 ? FAILED : GAVE_UP;
    }
    return answer;
}

static Answer
confirm_pair(Attempt *attempt, PyObject *a, PyObject *b)
{
    /* Even a value that meets itself may hold an array that a mask does not fit. */
    if (a == b && (attempt->guide == ANYWHERE || a == Py_None || PyBool_Check(a))) {
        return CONFIRMED;
    }
    PyTypeObject *cls = Py_TYPE(a);
    if (cls != Py_TYPE(b)) {
        return GAVE_UP;
    }
    if (cls == &PyUnicode_Type) {
        return confirm_text(attempt, a, b);
    }
    if (cls == &PyDict_Type || cls == &PyList_Type || cls == &PyTuple_Type) {
        return confirm_containers(attempt, a, b);
    }
    if (cls == &PyFloat_Type) {
        return confirm_floats(PyFloat_AS_DOUBLE(a), PyFloat_AS_DOUBLE(b));
    }
    if ((PyObject *)cls == attempt->array_class) {
        return confirm_arrays(attempt, (PyArrayObject *)a, (PyArrayObject *)b);
    }
    if (cls == &PyBytes_Type) {
        return Py_SIZE(a) == Py_SIZE(b) &&
               confirm_memory(attempt, PyBytes_AS_STRING(a), PyBytes_AS_STRING(b), Py_SIZE(a));
    }
    if (cls == &PyLong_Type ||
        (is_among(cls, attempt->number_classes) && fits_guide(attempt->guide, 0, NULL))) {
        return confirm_by_operator(a, b);
    }
    return GAVE_UP;
}

/* The search for floats, since a pass under a tolerance needs one that is not NaN */

static int
starts_with_a_number(PyArrayObject *array)
{
    for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
        if (PyArray_DIM(array, axis) == 0) {
            return 0;
        }
    }
    void *first = PyArray_DATA(array);
    return PyArray_ISBEHAVED_RO(array) &&
           ((PyArray_TYPE(array) == NPY_FLOAT && !isnan(*(float *)first)) ||
            (PyArray_TYPE(array) == NPY_DOUBLE && !isnan(*(double *)first)));
}

/* A container is paired with itself, so that the loops above serve here too. */
static Answer
confirm_no_floats(Attempt *attempt, PyObject *value, PyObject *Py_UNUSED(itself))
{
    PyTypeObject *cls = Py_TYPE(value);
    if (cls == &PyDict_Type || cls == &PyList_Type || cls == &PyTuple_Type) {
        return confirm_containers(attempt, value, value);
    }
    if (cls == &PyFloat_Type) {
        attempt->has_number = !isnan(PyFloat_AS_DOUBLE(value));
        return GAVE_UP;
    }
    if ((PyObject *)cls == attempt->array_class) {
        PyArrayObject *array = (PyArrayObject *)value;
        attempt->has_number = starts_with_a_number(array);
        return PyArray_ISINTEGER(array) || PyArray_ISBOOL(array);
    }
    return cls == &PyUnicode_Type || cls == &PyBytes_Type || cls == &PyLong_Type ||
           cls == &PyBool_Type || value == Py_None ||
           (is_among(cls, attempt->number_classes) && PyIndex_Check(value));
}

/* The module */

/* find_number(value, array_class, number_classes): give True if a nest holds a float that is not
 * NaN, False if it holds no float at all, and None if one attempt cannot tell. */
static PyObject *
find_number(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (count != 3 || !PyTuple_Check(args[2])) {
        return PyErr_Format(PyExc_TypeError, "expected a value, a class and a tuple");
    }
    Attempt attempt = {confirm_no_floats, ANYWHERE, args[1], args[2]};
    Answer answer = confirm_no_floats(&attempt, args[0], args[0]);
    if (answer == FAILED) {
        return NULL;
    }
    return Py_NewRef(answer == CONFIRMED ? Py_False : attempt.has_number ? Py_True : Py_None);
}

/* confirm(a, b, array_class, number_classes): make one attempt, and tell whether it succeeded. */
static PyObject *
confirm(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (count != 4 || !PyTuple_Check(args[3])) {
        return PyErr_Format(PyExc_TypeError, "expected two values, a class and a tuple");
    }
    Attempt attempt = {confirm_pair, ANYWHERE, args[2], args[3]};
    Answer answer = confirm_pair(&attempt, args[0], args[1]);
    return answer == FAILED ? NULL : PyBool_FromLong(answer);
}

/* Make the attempt, unless an earlier one gave up inside this very container. */
static Answer
confirm_unless_doubted(Attempt *attempt, PyObject *pair)
{
    if (!PyTuple_Check(pair) || PyTuple_GET_SIZE(pair) != 3) {
        PyErr_SetString(PyExc_TypeError, "expected a key and two values");
        return FAILED;
    }
    PyObject *a = PyTuple_GET_ITEM(pair, 1), *b = PyTuple_GET_ITEM(pair, 2);
    Py_ssize_t known = PyList_GET_SIZE(attempt->doubts);
    if (known > 0 && PyList_GET_ITEM(attempt->doubts, known - 1) == a) {
        return PyList_SetSlice(attempt->doubts, known - 1, known, NULL) < 0 ? FAILED : GAVE_UP;
    }
    PyObject *guide = attempt->guide = guide_under(attempt->guide, PyTuple_GET_ITEM(pair, 0));
    Answer answer = guide == NULL      ? GAVE_UP
                    : guide == IGNORED ? CONFIRMED
                                       : confirm_pair(attempt, a, b);
    /* The walk has passed by any older doubts, as it does where a cycle closes. */
    if (answer == GAVE_UP && known > 0 && PyList_SetSlice(attempt->doubts, 0, known, NULL) < 0) {
        return FAILED;
    }
    return answer;
}

/* next_unconfirmed(pairs, guide, array_class, number_classes, doubts): advance an iterator of
 * (key, a, b) to the first that is left to the walk, and return it, or None at the end. */
static PyObject *
next_unconfirmed(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (count != 5 || !PyIter_Check(args[0]) || !PyTuple_Check(args[3]) || !PyList_Check(args[4])) {
        return PyErr_Format(PyExc_TypeError, "expected pairs, a guide, the classes and a list");
    }
    PyObject *pair;
    for (Py_ssize_t steps = 0; (pair = PyIter_Next(args[0])) != NULL; steps++) {
        Attempt attempt = {confirm_pair, args[1], args[2], args[3], args[4]};
        Answer answer =
            steps > MAX_STEPS_IN_A_CALL ? GAVE_UP : confirm_unless_doubted(&attempt, pair);
        if (answer == GAVE_UP) {
            return pair;
        }
        Py_DECREF(pair);
        if (answer == FAILED) {
            return NULL;
        }
        steps += attempt.steps;
    }
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

#include "_word_sums.c"

static PyMethodDef functions[] = {
    {"sum_floats", sum_floats, METH_VARARGS, NULL},
    {"confirm", (PyCFunction)(void (*)(void))confirm, METH_FASTCALL, NULL},
    {"find_number", (PyCFunction)(void (*)(void))find_number, METH_FASTCALL, NULL},
    {"next_unconfirmed", (PyCFunction)(void (*)(void))next_unconfirmed, METH_FASTCALL, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef_Slot slots[] = {
#ifdef Py_mod_gil
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0, NULL},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "eqreg._native._confirm",
    .m_methods = functions,
    .m_slots = slots,
};

PyMODINIT_FUNC
PyInit__confirm(void)
{
    return PyModuleDef_Init(&definition);
}
