"""Every field that XGBoost 1.0 to 3.5 writes into a model file.

A field that is not listed may change the predictions, so the importer rejects it.
"""

from collections.abc import Iterator, Mapping
from typing import Any

# Maps each field of an object to the fields of its value, or of its items if it is a list. None is not checked.
type FieldTree = Mapping[str, FieldTree | None]


def _list_fields(names: str) -> dict[str, FieldTree | None]:
    return dict.fromkeys(names.split())


TREE: FieldTree = _list_fields(
    "id base_weights leaf_weights default_left left_children right_children parents leaf_child_counts "
    "loss_changes sum_hessian split_conditions split_indices split_type "
    "categories categories_nodes categories_segments categories_sizes"
) | {"tree_param": _list_fields("num_deleted num_feature num_nodes size_leaf_vector")}
TREE_MODEL: FieldTree = _list_fields("tree_info iteration_indptr weight_drop") | {
    "trees": TREE,
    "gbtree_model_param": _list_fields("num_trees num_parallel_tree size_leaf_vector"),
    "cats": _list_fields("feature_segments sorted_idx")
    | {"enc": _list_fields("offsets values utf8_bytes type")},
}
GBTREE: FieldTree = _list_fields("name weight_drop") | {"model": TREE_MODEL}
OBJECTIVE: FieldTree = {
    "name": None,
    "aft_loss_param": _list_fields("aft_loss_distribution aft_loss_distribution_scale"),
    "expectile_loss_param": _list_fields("expectile_alpha"),
    "lambda_rank_param": _list_fields("fix_list_weight num_pairsample"),
    "lambdarank_param": _list_fields(
        "lambdarank_bias_norm lambdarank_normalization lambdarank_num_pair_per_sample lambdarank_pair_method "
        "lambdarank_score_normalization lambdarank_unbiased ndcg_exp_gain"
    ),
    # The position biases that `lambdarank_unbiased` estimates during training.
    "ti+": None,
    "tj-": None,
    "poisson_regression_param": _list_fields("max_delta_step"),
    "pseduo_huber_param": _list_fields("huber_slope"),  # as XGBoost 1.6 spells it
    "pseudo_huber_param": _list_fields("huber_slope"),
    "quantile_loss_param": _list_fields("quantile_alpha"),
    "reg_loss_param": _list_fields("scale_pos_weight"),
    "softmax_multiclass_param": _list_fields("num_class"),
    "tweedie_regression_param": _list_fields("tweedie_variance_power"),
}
DOCUMENT: FieldTree = {
    "version": None,
    # Users can set any key in `attributes`.
    "learner": _list_fields("attributes feature_names feature_types")
    | {
        "learner_model_param": _list_fields("base_score boost_from_average num_class num_feature num_target"),
        "gradient_booster": {**GBTREE, "gbtree": GBTREE},
        "objective": OBJECTIVE,
    },
}


def find_unknown_fields(value: Any, fields: FieldTree = DOCUMENT, prefix: str = "") -> Iterator[str]:
    """Yield the dotted path of each field in `value` that `fields` does not list."""
    for item in value if isinstance(value, list) else [value]:
        for name, child in item.items():
            if name not in fields:
                yield prefix + name
            elif (child_fields := fields[name]) is not None:
                yield from find_unknown_fields(child, child_fields, f"{prefix}{name}.")
