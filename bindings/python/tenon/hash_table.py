"""Growing tables in which a lookup gives each new key a row. `get_hash_table` makes one."""

from tenon._embedding.hash_table import (
    DistributedHashTable as DistributedHashTable,
    FixedSizeHashTablePartitioner as FixedSizeHashTablePartitioner,
    HashTable as HashTable,
    SimpleHashTable as SimpleHashTable,
    restore_without_clear_scope as restore_without_clear_scope,
)
from tenon._embedding.lookups import (
    BloomFilterAdmitStrategy as BloomFilterAdmitStrategy,
    BloomFilterLookupHook as BloomFilterLookupHook,
    EmbeddingLookupHook as EmbeddingLookupHook,
    GlobalStepFilter as GlobalStepFilter,
    HashFilterHook as HashFilterHook,
    L2WeightFilter as L2WeightFilter,
    ReadOnlyAdmitStrategy as ReadOnlyAdmitStrategy,
    ReadOnlyHook as ReadOnlyHook,
    embedding_lookup as embedding_lookup,
    embedding_lookup_sparse as embedding_lookup_sparse,
)
