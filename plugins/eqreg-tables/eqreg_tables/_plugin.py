"""The entry point. It names things, and imports none of them."""

import eqreg

_COLUMNS = ["_column.Column", "_arrow.ArrowColumn", "_pandas.PandasColumn", "_polars.PolarsColumn"]

# Arrow has a class for each dtype. They are listed together, so that each meets a chunked array.
_ARROW_ARRAYS = """
    Chunked Null Boolean Int8 Int16 Int32 Int64 UInt8 UInt16 UInt32 UInt64 HalfFloat Float Double
    Decimal32 Decimal64 Decimal128 Decimal256 Date32 Date64 Time32 Time64 Timestamp Duration
    MonthDayNanoInterval String LargeString StringView Binary LargeBinary BinaryView
    FixedSizeBinary List LargeList ListView LargeListView FixedSizeList Map Struct Union
    Dictionary RunEndEncoded Extension FixedShapeTensor Json Uuid Bool8 Opaque
"""


@eqreg.hookimpl
def eqreg_register(registry: eqreg.Registry) -> None:
    """Register the tables and arrays of each library, and the columns that they unpack to."""
    arrow_arrays = [f"pyarrow.{name}Array" for name in ["", *_ARROW_ARRAYS.split()]]
    registry.register(arrow_arrays, "eqreg_tables._arrow_tables:Arrays")
    registry.register(["pyarrow.Table", "pyarrow.RecordBatch"], "eqreg_tables._arrow_tables:Tables")
    for name in ("Schema", "Field"):
        registry.register(f"pyarrow.{name}", "eqreg_tables._arrow_tables:Schemas")
    registry.register("datasets.Dataset", "eqreg_tables._datasets:Datasets")
    registry.register("datasets.arrow_dataset.Column", "eqreg_tables._datasets:DatasetColumns")

    registry.register("pandas.DataFrame", "eqreg_tables._pandas_frames:Frames")
    registry.register("pandas.Series", "eqreg_tables._pandas_frames:Series")
    registry.register(["pandas.Index", "pandas.RangeIndex"], "eqreg_tables._pandas_frames:Indexes")
    registry.register("pandas.api.extensions.ExtensionArray", "eqreg_tables._pandas_frames:Arrays")
    registry.register("pandas._libs.missing.NAType", "eqreg_tables._pandas_frames:Missing")

    registry.register("polars.DataFrame", "eqreg_tables._polars:Frames")
    registry.register("polars.Series", "eqreg_tables._polars:Series")
    registry.register("polars.LazyFrame", "eqreg_tables._polars:LazyFrames")

    columns = [f"eqreg_tables.{name}" for name in _COLUMNS]
    registry.register(columns, "eqreg_tables._comparators:Columns")


@eqreg.hookimpl
def eqreg_loaders() -> dict[str, eqreg.Loader]:
    """Name the readers of Parquet, Arrow and TensorBoard files, and of folders of them."""
    parquet = eqreg.Loader("eqreg_tables._files:load_parquet", self_contained=True)
    arrow = eqreg.Loader("eqreg_tables._files:load_arrow", self_contained=True)
    parts = eqreg.Loader(
        "eqreg_tables._parts:load_parts",
        parts="eqreg_tables._parts:list_parts",
        stands_for="eqreg_tables._parts:table_path",
        self_contained=True,
    )
    events = eqreg.Loader("eqreg_tables._events:load_event_file", self_contained=True)
    log = eqreg.Loader(
        "eqreg_tables._events:load_event_folder",
        parts="eqreg_tables._events:list_event_files",
        stands_for="eqreg_tables._events:log_path",
        self_contained=True,
    )
    return {
        **dict.fromkeys(["/*.parquet", "/*=*"], parts),
        **dict.fromkeys([".tfevents", ".tfevents.*"], events),
        "/*.tfevents.*": log,
        **dict.fromkeys([".parquet", ".pq"], parquet),
        **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], arrow),
    }
