<?php
// The site sends nothing, not even to its own host, and does not look for updates.
add_filter('pre_http_request', fn() => new WP_Error('offline', 'The site is offline.'));
add_filter('pre_wp_mail', '__return_true');
foreach (['core', 'plugins', 'themes'] as $part) {
	remove_action('admin_init', "_maybe_update_$part");
}
// Every reader has the same address here, so their comments would count as one reader's flood.
add_filter('wp_is_comment_flood', '__return_false', 99);
