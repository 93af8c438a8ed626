//! One sort for all the engine's short lists. Each of std's takes long to compile.

/// It is stable.
pub(crate) fn sorted_by<T>(items: Vec<T>, key: impl Fn(&T) -> u128) -> Vec<T> {
    if items.len() < 2 {
        return items;
    }
    let mut order = Vec::from_iter(items.iter().map(key).zip(0usize..));
    order.sort_unstable();
    let mut items = Vec::from_iter(items.into_iter().map(Some));
    order.into_iter().filter_map(|(_, index)| items[index].take()).collect()
}
