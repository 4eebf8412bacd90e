<?php
// Installs WordPress, and fills it with a magazine's posts and comments. The large
// tables are written directly, which is many times faster than wp_insert_post.
define('WP_INSTALLING', true);
$_SERVER['HTTP_HOST'] = 'localhost';
require 'wordpress/wp-load.php';
require ABSPATH . 'wp-admin/includes/upgrade.php';

$content = json_decode(file_get_contents($argv[1]));
mt_srand(1);

function popular($list) {
	return $list[min((int) pow(count($list) + 1, mt_rand() / mt_getrandmax()), count($list)) - 1];
}

function insert($table, $row) {
	global $wpdb;
	$values = implode("','", array_map(fn($value) => $wpdb->dbh->real_escape_string($value), $row));
	if (!$wpdb->dbh->query("INSERT INTO $table (" . implode(',', array_keys($row)) . ") VALUES ('$values')")) {
		throw new Exception($wpdb->dbh->error);
	}
}

function insert_post($id, $type, $name, $text, $time, $author) {
	$blocks = '';
	foreach (explode("\n\n", $text->Body) as $i => $paragraph) {
		if ($i % 5 == 4) {
			$blocks .= "<!-- wp:heading -->\n<h2>" . wp_trim_words($paragraph, 5, '') . "</h2>\n<!-- /wp:heading -->\n\n";
		}
		$blocks .= "<!-- wp:paragraph -->\n<p>$paragraph</p>\n<!-- /wp:paragraph -->\n\n";
	}
	$date = gmdate('Y-m-d H:i:s', $time);
	insert('wp_posts', [
		'ID' => $id, 'post_type' => $type, 'post_name' => $name, 'post_title' => $text->Title, 'post_content' => $blocks,
		'post_author' => $author, 'comment_count' => count($text->Comments), 'guid' => "http://localhost/?p=$id",
		'post_date' => $date, 'post_date_gmt' => $date, 'post_modified' => $date, 'post_modified_gmt' => $date,
	]);
}

function terms($taxonomy, $prefix, $count) {
	return array_map(fn($n) => wp_insert_term("$prefix $n", $taxonomy)['term_taxonomy_id'], range(1, $count));
}

wp_install('Magazine', 'admin', 'admin@example.test', true, '', $content->Password);
switch_theme('twentytwentythree');
foreach (['show_avatars', 'comments_notify', 'moderation_notify', 'default_pingback_flag'] as $option) {
	update_option($option, 0);
}
foreach (['posts', 'postmeta', 'comments', 'term_relationships'] as $table) {
	$wpdb->query("TRUNCATE wp_$table");
}

$wpdb->query('START TRANSACTION');
$editors = array_map(fn($n) => wp_insert_user([
	'user_login' => "user$n", 'user_pass' => $content->Password, 'user_email' => "user$n@example.test", 'role' => 'editor',
]), range(1, $content->Editors));
$categories = terms('category', 'Section', $content->Categories);
$tags = terms('post_tag', 'Topic', $content->Tags);
foreach ($content->Posts as $i => $post) {
	$id = $i + 1;
	$time = $content->First + $i * DAY_IN_SECONDS;
	insert_post($id, 'post', "story-$id", $post, $time, popular($editors));
	foreach (array_unique([popular($categories), popular($tags), popular($tags), popular($tags)]) as $term) {
		insert('wp_term_relationships', ['object_id' => $id, 'term_taxonomy_id' => $term]);
	}
	foreach ($post->Comments as $comment) {
		$reader = 'reader' . mt_rand(1, 2000);
		$date = gmdate('Y-m-d H:i:s', $time += mt_rand(60, 7200));
		insert('wp_comments', [
			'comment_post_ID' => $id, 'comment_author' => $reader, 'comment_author_email' => "$reader@example.test",
			'comment_content' => $comment, 'comment_date' => $date, 'comment_date_gmt' => $date,
		]);
	}
}
foreach ($content->Pages as $i => $page) {
	insert_post(++$id, 'page', 'about-' . ($i + 1), $page, $content->First, $editors[0]);
}
wp_update_term_count_now($categories, 'category');
wp_update_term_count_now($tags, 'post_tag');
$wpdb->query('COMMIT');
$wpdb->query('ANALYZE TABLE wp_posts, wp_comments, wp_term_relationships');

// The first request rebuilds the rules, once every taxonomy knows the structure.
update_option('permalink_structure', '/%year%/%monthnum%/%day%/%postname%/');
delete_option('rewrite_rules');
