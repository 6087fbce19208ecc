/* Confirms that two nests of built-in values and NumPy arrays are identical, or gives up.
 *
 * It never says "different": what it gives up on goes to the walk. Each attempt is small, which
 * keeps this file free of a memo. A large nest, a cycle and a shared graph all exhaust the
 * attempt, so the walk opens them, remembers them, and comes back here for their children.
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

typedef struct {
    PyObject *array_class;    /* numpy.ndarray, or None if its comparator may be anybody's. */
    PyObject *number_classes; /* A tuple of NumPy's scalar classes, for which == is enough. */
    PyObject *doubts;         /* A list for the containers that were given up on, or NULL. */
    Py_ssize_t steps;
    int depth;
} Attempt;

static inline Answer confirm_pair(Attempt *attempt, PyObject *a, PyObject *b);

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
    if (size > MAX_ARRAY_BYTES) {
        return GAVE_UP;
    }
    attempt->steps += size / BYTES_PER_STEP;
    return size == 0 || memcmp(PyArray_DATA(a), PyArray_DATA(b), size) == 0;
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

/* Confirm two children, and let go of them. */
static inline Answer
confirm_children(Attempt *attempt, PyObject *a, PyObject *b)
{
    Answer answer = ++attempt->steps > MAX_STEPS ? GAVE_UP : confirm_pair(attempt, a, b);
    Py_DECREF(a);
    Py_DECREF(b);
    return answer;
}

static Answer
confirm_sequences(Attempt *attempt, PyObject *a, PyObject *b)
{
    for (Py_ssize_t index = 0;; index++) {
        PyObject *x = NULL, *y = NULL;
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
        Answer answer = confirm_children(attempt, x, y);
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
        PyObject *key, *twin, *x = NULL, *y = NULL;
        Answer answer;
        Py_BEGIN_CRITICAL_SECTION2(a, b);
        answer = PyDict_GET_SIZE(a) == length && PyDict_GET_SIZE(b) == length;
        if (answer == CONFIRMED && index < length) {
            int has_more = PyDict_Next(a, &ours, &key, &x) && PyDict_Next(b, &theirs, &twin, &y);
            answer = has_more ? confirm_keys(key, twin) : GAVE_UP;
            if (answer == CONFIRMED) {
                Py_INCREF(x);
                Py_INCREF(y);
            }
        }
        Py_END_CRITICAL_SECTION2();
        if (answer != CONFIRMED || index == length) {
            return answer;
        }
        if ((answer = confirm_children(attempt, x, y)) != CONFIRMED) {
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

static inline Answer
confirm_pair(Attempt *attempt, PyObject *a, PyObject *b)
{
    if (a == b) {
        return CONFIRMED;
    }
    PyTypeObject *cls = Py_TYPE(a);
    if (cls != Py_TYPE(b)) {
        return GAVE_UP;
    }
    if (cls == &PyUnicode_Type || cls == &PyBytes_Type) {
        Py_ssize_t length = cls == &PyBytes_Type ? Py_SIZE(a) : PyUnicode_GET_LENGTH(a);
        attempt->steps += length / BYTES_PER_STEP;
        return confirm_by_operator(a, b);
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
    if (cls == &PyLong_Type || is_among(cls, attempt->number_classes)) {
        return confirm_by_operator(a, b);
    }
    return GAVE_UP;
}

/* The module */

/* confirm(a, b, array_class, number_classes): make one attempt, and tell whether it succeeded. */
static PyObject *
confirm(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (count != 4 || !PyTuple_Check(args[3])) {
        return PyErr_Format(PyExc_TypeError, "expected two values, a class and a tuple");
    }
    Attempt attempt = {.array_class = args[2], .number_classes = args[3]};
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
    Answer answer = confirm_pair(attempt, a, b);
    /* The walk has passed by any older doubts, as it does where a cycle closes. */
    if (answer == GAVE_UP && known > 0 && PyList_SetSlice(attempt->doubts, 0, known, NULL) < 0) {
        return FAILED;
    }
    return answer;
}

/* next_unconfirmed(pairs, doubts, array_class, number_classes): advance an iterator of
 * (key, a, b) to the first that is left to the walk, and return it, or None at the end. */
static PyObject *
next_unconfirmed(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (count != 4 || !PyIter_Check(args[0]) || !PyList_Check(args[1]) || !PyTuple_Check(args[3])) {
        return PyErr_Format(PyExc_TypeError, "expected an iterator, a list, a class and a tuple");
    }
    PyObject *pair;
    for (Py_ssize_t steps = 0; (pair = PyIter_Next(args[0])) != NULL; steps++) {
        Attempt attempt = {.doubts = args[1], .array_class = args[2], .number_classes = args[3]};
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

static PyMethodDef functions[] = {
    {"confirm", (PyCFunction)(void (*)(void))confirm, METH_FASTCALL, NULL},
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
