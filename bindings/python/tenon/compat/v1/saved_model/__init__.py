"""SavedModels of version 1 graphs."""

from tenon import saved_model as _v2
from tenon._export.builder import (
    load as load,
    main_op_with_restore as main_op_with_restore,
    simple_save as simple_save,
)
from tenon._export.constants import *  # noqa: F403
from tenon._export.layout import (
    LEGACY_INIT_OP_KEY as LEGACY_INIT_OP_KEY,
    MAIN_OP_KEY as MAIN_OP_KEY,
    contains_saved_model as contains_saved_model,
)
from tenon._export.signature_defs import (
    build_signature_def as build_signature_def,
    build_tensor_info as build_tensor_info,
    classification_signature_def as classification_signature_def,
    get_tensor_from_tensor_info as get_tensor_from_tensor_info,
    is_valid_signature as is_valid_signature,
    predict_signature_def as predict_signature_def,
    regression_signature_def as regression_signature_def,
)
from tenon.compat.v1.saved_model import (
    builder as builder,
    constants as constants,
    experimental as experimental,
    loader as loader,
    main_op as main_op,
    signature_constants as signature_constants,
    signature_def_utils as signature_def_utils,
    tag_constants as tag_constants,
    utils as utils,
)
from tenon.saved_model import Asset as Asset, SaveOptions as SaveOptions, save as save

Builder = builder.SavedModelBuilder
load_v2 = _v2.load
maybe_saved_model_directory = contains_saved_model
